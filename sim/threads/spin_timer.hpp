#pragma once

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <ctime>
#include <verbsim/core/units.hpp>

namespace verbsim::threads {

/// Signals the thread that made it whenever that has used another tick of CPU time. A thread that
/// waits, or that a debugger has stopped, uses none.
class SpinTimer {
 public:
  static constexpr Duration tick = std::chrono::milliseconds{50};
  /// Debuggers pass this one on in silence.
  static constexpr int signal_number = SIGVTALRM;

  SpinTimer() {
    sigset_t own{};
    sigemptyset(&own);
    sigaddset(&own, signal_number);
    pthread_sigmask(SIG_UNBLOCK, &own, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = signal_number;
    event._sigev_un._tid = gettid();
    running_ = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer_) == 0;
    const itimerspec every{detail::to_timespec(tick), detail::to_timespec(tick)};
    if (running_) timer_settime(timer_, 0, &every, nullptr);
  }
  SpinTimer(const SpinTimer&) = delete;
  SpinTimer& operator=(const SpinTimer&) = delete;
  ~SpinTimer() {
    if (running_) timer_delete(timer_);
  }

 private:
  timer_t timer_{};
  bool running_ = false;
};

}  // namespace verbsim::threads
