#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <verbsim/core/units.hpp>

namespace verbsim::transport {

/// When to try again, and for how long.
struct BackoffPolicy {
  Duration first = std::chrono::milliseconds{1};      ///< The delay after the first failure.
  Duration longest = std::chrono::seconds{1};         ///< Delays double up to this.
  Duration give_up_after = std::chrono::seconds{30};  ///< How long it may go on failing.
  /// That time starts over at each of the first few failures, since with a long ACK timeout a
  /// single attempt can outlast it.
  std::uint32_t least_attempts = 3;
};

/// Doubling delays between attempts, within a bound. It has no clock: pass it Device::now().
class Backoff {
 public:
  /// With no failure so far.
  explicit Backoff(const BackoffPolicy& policy = {}) : policy_(policy) {}

  /// When to try again after a failure at `now`; empty if it is time to give up.
  std::optional<Duration> failed(Duration now) {
    if (failures_ == 0) {
      failing_since_ = now;
      delay_ = policy_.first;
    } else {
      delay_ = delay_ > policy_.longest / 2 ? policy_.longest : 2 * delay_;
    }
    if (failures_++ < std::max(policy_.least_attempts, 1U)) {
      deadline_ = verbsim::detail::later_by(now, policy_.give_up_after);
    }
    if (now >= deadline_) return std::nullopt;
    return std::min(verbsim::detail::later_by(now, delay_), deadline_);
  }

  /// The next failure counts as the first.
  void succeeded() {
    failures_ = 0;
    deadline_ = forever;
  }

  /// The first failure since the last success.
  [[nodiscard]] Duration failing_since() const { return failing_since_; }
  /// When to give up on an attempt that neither fails nor succeeds.
  [[nodiscard]] Duration deadline() const { return deadline_; }

 private:
  BackoffPolicy policy_;
  std::uint64_t failures_ = 0;
  Duration failing_since_{};
  Duration delay_{};
  Duration deadline_ = forever;
};

}  // namespace verbsim::transport
