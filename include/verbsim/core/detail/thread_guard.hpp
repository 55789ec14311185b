#pragma once

#include <mutex>

namespace verbsim::detail {

/// The mutex of the injector and the checker.
struct ThreadGuard {
  void lock() {
    if (has_threads) mutex.lock();
  }
  void unlock() {
    if (has_threads) mutex.unlock();
  }

  std::recursive_mutex mutex;
  /// False in virtual time. Actors change places there inside a poll, with this held, and
  /// ThreadSanitizer takes them for threads.
  bool has_threads = true;
};

}  // namespace verbsim::detail
