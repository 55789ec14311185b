#pragma once

#include <chrono>
#include <verbsim/core/units.hpp>

namespace verbsim::detail::shared {

/// Some programs write, poll, and then spin on memory until the peer writes back. Only the
/// adapter's thread can land that answer, and waking it takes many times the round trip. So once a
/// program has shown the habit, the poll after its write keeps polling until the answer is in.
class BusyPolling {
 public:
  static constexpr Duration longest = std::chrono::microseconds{100};

  [[nodiscard]] bool pays() const { return pays_; }

  void poll_found_something(Duration now) { found_at_ = now; }

  void thread_landed_a_write(Duration now) {
    pays_ |= now < found_at_ + longest && now >= not_before_;
  }

  /// The pause keeps wrong guesses to a small share of the time.
  void was_in_vain(Duration now) {
    pays_ = false;
    not_before_ = now + 20 * longest;
  }

 private:
  bool pays_ = false;
  Duration found_at_ = -longest;
  Duration not_before_{};
};

}  // namespace verbsim::detail::shared
