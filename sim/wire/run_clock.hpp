#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <verbsim/core/units.hpp>

namespace verbsim::detail::shared {

/// Real time since the start of a run.
class RunClock {
 public:
  using Clock = std::chrono::steady_clock;

  explicit RunClock(Clock::time_point start) : start_(start) {}

  Duration now() {
    stale_.store(true, std::memory_order_relaxed);
    return Clock::now() - start_;
  }

  /// Perhaps a few microseconds old, but never older than the last `now`. Reading the clock for
  /// each message is too slow, above all where it takes a system call. For one thread at a time.
  Duration recent() {
#ifdef __x86_64__
    const std::uint64_t cycle = __builtin_ia32_rdtsc();
    if (cycle - read_at_ < 32 * cost_ && !stale_.load(std::memory_order_relaxed)) return recent_;
    read_at_ = cycle;
    stale_.store(false, std::memory_order_relaxed);
    recent_ = Clock::now() - start_;
    cost_ = std::min(cost_, std::max<std::uint64_t>(__builtin_ia32_rdtsc() - cycle, 256));
    return recent_;
#else
    return recent_ = now();
#endif
  }

 private:
  Clock::time_point start_;
  Duration recent_{};
  [[maybe_unused]] std::uint64_t read_at_ = 0;
  [[maybe_unused]] std::uint64_t cost_ = 8192;  // The fewest cycles that a reading has taken.
  std::atomic<bool> stale_ = true;
};

}  // namespace verbsim::detail::shared
