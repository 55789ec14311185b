#pragma once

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

  /// Perhaps a few microseconds old, but never older than the last `now`. Reading the clock would
  /// be a quarter of a message's cost. For one thread at a time.
  Duration recent() {
#ifdef __x86_64__
    constexpr std::uint64_t cycles_kept = 8192;
    const std::uint64_t cycle = __builtin_ia32_rdtsc();
    if (cycle - read_at_ < cycles_kept && !stale_.load(std::memory_order_relaxed)) return recent_;
    read_at_ = cycle;
    stale_.store(false, std::memory_order_relaxed);
#endif
    return recent_ = Clock::now() - start_;
  }

 private:
  Clock::time_point start_;
  Duration recent_{};
  [[maybe_unused]] std::uint64_t read_at_ = 0;
  std::atomic<bool> stale_ = true;
};

}  // namespace verbsim::detail::shared
