#pragma once

#include <pthread.h>

#include <cstddef>
#include <cstdint>
#include <ctime>
#include <exception>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/testbed/detail/c_routing.hpp>

#include "threads/descriptors.hpp"
#include "threads/preemption_policy.hpp"
#include "threads/thread.hpp"

namespace verbsim::threads {

using detail::Actor;

/// The ways out of a call, for when the run ends while it waits.
struct Exits {
  bool may_throw = false;   // Its callers expect exceptions, as those of a cancellation point do.
  bool may_return = false;  // It can succeed once all other threads have ended.
};
inline constexpr Exits by_throwing{.may_throw = true};
inline constexpr Exits by_returning{.may_return = true};
inline constexpr Exits either_way{.may_throw = true, .may_return = true};
inline constexpr Exits no_way{};

/// How to take and release one mutex, read-write lock or spin lock.
struct LockCalls {
  std::string_view noun;
  int (*try_lock)(void*);
  int (*unlock)(void*);
  bool shared = false;
};

/// The threads of one testbed, and all that they wait for. Only the one that is running calls it.
class Runtime final : public detail::Threads {
 public:
  Runtime(detail::CRouting& routing, std::uint64_t seed);
  ~Runtime() override;

  /// Null where a call is the C library's to serve.
  static Runtime* current();

  detail::Scheduler& scheduler() { return scheduler_; }
  Actor& running() { return scheduler_.current(); }
  Descriptors& descriptors() { return descriptors_; }

  // Giving way. These are in waiting.cpp.

  void preempt() override { preempt(either_way); }
  void preempt(Exits exits);
  /// For code that has found nothing to do, and will look again.
  void yield();
  void after_clock_reads() override;
  void await(std::span<const pollfd> files, Duration deadline) override;
  bool look_at_descriptors(Duration real_time) override;

  /// A moment on one of the C library's clocks, by the scheduler's. Null is never.
  Duration deadline_of(clockid_t clock, const timespec* moment);
  /// Until `wake` names the address. False if the deadline came first.
  bool wait_on(const void* address, Duration deadline, std::string_view what, Exits exits);
  /// Returns how many it woke. The seed decides which.
  std::size_t wake(const void* address, std::size_t most = SIZE_MAX);
  [[nodiscard]] std::size_t waiting_on(const void* address) const;

  /// These return an errno value, and let no other thread run unless they must wait. With no
  /// deadline, `lock` only tries.
  int lock(void* object, const LockCalls& calls, std::optional<Duration> deadline);
  int unlock(void* object, const LockCalls& calls);
  [[nodiscard]] bool holds(const void* object);

  // The lives of threads and processes. These are in runtime.cpp.

  using Create = int (*)(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
  int start_thread(Create create, pthread_t* id, const pthread_attr_t* attr,
                   void* (*routine)(void*), void* argument);
  /// Returns an errno value, or nothing if the real pthread_join is to follow.
  std::optional<int> await_end(pthread_t id, Duration deadline);
  void note_detached(pthread_t id);
  void interrupt(pthread_t id);

  void adopt_thread();
  void end_thread();
  void note_stuck_thread();

  void begin_process(detail::Halting halting) override;
  void end_threads() override;
  void end_process() override;

  /// Fails the run with that, unless it is over, and never lets the caller go on.
  [[noreturn]] void crash(const std::exception_ptr& failure);

  /// For each tick of a SpinTimer. True once the running code has made no call for too long.
  bool has_spun_too_long();
  [[nodiscard]] Duration spin_limit() const { return spin_limit_; }

 private:
  struct Process {
    detail::Halting halting{};
    int threads_started = 0;
    bool cut_off = false;  // Some of its code did not run to its end.
  };
  struct Joinable {
    Actor* actor = nullptr;  // Null once it has ended.
    const Actor* leader = nullptr;
    bool detached = false;
    bool stuck = false;     // The real thread will never end.
    bool orphaned = false;  // Whatever held its handle may be gone.
  };
  struct Waiter {
    const void* address;
    Actor* actor;
  };
  struct Hold {
    void* object;
    const LockCalls* calls;
    const Actor* owner;
  };

  void pause(Duration deadline, std::string_view what, bool spinning, Exits exits);
  void pause_outside(Duration deadline, std::string_view what, bool spinning, Exits exits);
  [[noreturn]] void stop(Exits exits);
  [[noreturn]] void abandon();
  static void halt(Process& process);
  void forget_waits();
  void release_locks(bool unlock);
  bool is_dying();

  detail::CRouting& routing_;
  detail::Scheduler& scheduler_;
  PreemptionPolicy policy_;
  Descriptors descriptors_;
  std::map<const Actor*, Process> processes_;  // By their main thread.
  std::map<pthread_t, Joinable> joinable_;
  std::vector<Waiter> waiters_;  // In the order of their coming, which the seed decides.
  std::vector<Hold> holds_;
  int live_threads_ = 0;

  std::optional<SpinTimer> main_timer_;
  Duration spin_limit_ = std::chrono::seconds{2};
  std::uint64_t calls_ = 0;
  std::uint64_t busy_calls_ = 0;  // Since a thread last waited, or made a verbs call.
  std::uint64_t progress_seen_ = 0;
  Duration spun_for_{};
};

/// Installs the handlers for std::terminate and for a SpinTimer's signal.
void watch_for_crashes();

}  // namespace verbsim::threads
