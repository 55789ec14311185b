#pragma once

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdint>
#include <verbsim/core/detail/below_seam.hpp>

namespace verbsim::threads {

/// Passes the right to run to one thread.
class Baton {
 public:
  /// The taker may destroy the baton at once.
  void give() {
    if (state_.exchange(given) == asleep) futex(FUTEX_WAKE_PRIVATE, 1);
  }

  void take() {
    const detail::BelowSeam unscheduled;
    const int code = errno;
    // Waking a core takes longer than most turns do.
    const auto until = std::chrono::steady_clock::now() + std::chrono::microseconds{20};
    while (state_.load() != given && std::chrono::steady_clock::now() < until) sched_yield();
    while (state_.exchange(asleep) != given) futex(FUTEX_WAIT_PRIVATE, asleep);
    state_ = awake;
    errno = code;
  }

 private:
  static constexpr std::uint32_t awake = 0;
  static constexpr std::uint32_t asleep = 1;
  static constexpr std::uint32_t given = 2;

  void futex(int operation, std::uint32_t value) {
    detail::call_library(syscall, SYS_futex, &state_, operation, value, nullptr);
  }

  std::atomic<std::uint32_t> state_ = awake;
};

}  // namespace verbsim::threads
