#pragma once

#include <pthread.h>

#include <atomic>
#include <ctime>
#include <mutex>
#include <verbsim/core/detail/debugging_tools.hpp>

namespace verbsim::detail {

/// The mutex of the injector and the checker, and under `verbsim exec` of the adapter too.
class ThreadGuard {
 public:
  void lock() {
    if (has_threads) take(pthread_mutex_lock);
  }
  bool try_lock() { return take(pthread_mutex_trylock); }
  bool try_lock_for_a_second() {
    return take([](pthread_mutex_t* mutex) {
      timespec deadline{};
      clock_gettime(CLOCK_REALTIME, &deadline);
      ++deadline.tv_sec;
      return pthread_mutex_timedlock(mutex, &deadline);
    });
  }
  void unlock() {
    if (!has_threads || --depth_ != 0) return;
    owner_.store(nullptr, std::memory_order_relaxed);
    mutex_.unlock();
    if (DebuggingTools::active != nullptr) [[unlikely]]
      DebuggingTools::active->reveal();
  }

  /// How many times its holder has locked it.
  [[nodiscard]] int depth() const { return depth_; }

  /// False in virtual time. Actors change places there inside a poll, with this held, and
  /// ThreadSanitizer takes them for threads.
  bool has_threads = true;

 private:
  template <class Take>
  bool take(Take take_mutex) {
    const void* const self = __builtin_thread_pointer();
    if (owner_.load(std::memory_order_relaxed) != self) {
      if (DebuggingTools::active != nullptr) [[unlikely]]
        DebuggingTools::active->hide();
      if (take_mutex(mutex_.native_handle()) != 0) [[unlikely]] {
        if (DebuggingTools::active != nullptr) DebuggingTools::active->reveal();
        return false;
      }
      owner_.store(self, std::memory_order_relaxed);
    }
    ++depth_;
    return true;
  }

  // std::recursive_mutex is slower, and does not tell its depth.
  std::mutex mutex_;
  std::atomic<const void*> owner_ = nullptr;
  int depth_ = 0;
};

}  // namespace verbsim::detail
