#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>
#include <utility>

#include "explore/attempt.hpp"
#include "explore/settings.hpp"

namespace verbsim::exploring {

/// Runs trials against the standard that the clean run has set.
class Runner {
 public:
  Runner(const exec::Arguments& arguments, const exec::Plan& plan, const Settings& settings)
      : arguments_(arguments), plan_(plan), timeout_(settings.timeout) {
    standard.limit = timeout_.value_or(longest_clean_run);
    if (settings.budget != forever) standard.end_of_budget = Clock::now() + settings.budget;
  }

  void set_limits(Duration usual) {
    using namespace std::chrono_literals;
    usual_ = usual;
    // A real device takes its time over retries.
    standard.limit = timeout_.value_or(5 * usual + (plan_.simulated() ? 5s : 30s));
    standard.overdue = usual + usual / 2 + 300ms;
  }

  [[nodiscard]] bool has_time() const { return Clock::now() < standard.end_of_budget; }

  [[nodiscard]] Outcome beside_others(const Trial& trial) const {
    return Attempt{arguments_, plan_, trial, standard, usual_extras()}.outcome();
  }

  /// At full priority, and whatever is left of the budget.
  [[nodiscard]] Attempt alone(const Trial& trial, const exec::Extras& extras) const {
    Standard unhurried = standard;
    unhurried.end_of_budget = Clock::time_point::max();
    unhurried.makes_way = false;
    return Attempt{arguments_, plan_, trial, std::move(unhurried), extras};
  }

  /// Runs a trial alone. If it passes the limit, a clean run tells whether the machine is to blame.
  /// Nothing if it stays so, and the limit cannot be raised to suit it.
  std::optional<Outcome> judge_alone(const Trial& trial) {
    for (int tries_left = 3; tries_left-- > 0;) {
      const Outcome outcome = alone(trial, usual_extras()).outcome();
      if (!outcome.timed_out) return outcome;
      const Duration limit = std::exchange(standard.limit, timeout_.value_or(longest_clean_run));
      const Outcome control = alone({}, usual_extras()).outcome();
      standard.limit = limit;
      const Duration tolerable = std::max(2 * usual_, timeout_ ? limit / 2 : limit / 4);
      const bool fast = !control.timed_out && control.elapsed < tolerable;
      // The load may have ended just now. But threads that spin can also starve each other.
      const bool starved = 5 * outcome.neediest.waiting > 3 * outcome.elapsed;
      if (fast && (!starved || tries_left == 0)) return outcome;
      if (fast || timeout_) continue;
      if (control.timed_out) break;
      set_limits(control.elapsed);
    }
    return std::nullopt;
  }

  Standard standard;
  std::size_t jobs = 1;

 private:
  /// Runs that may overlap must not share TCP ports.
  [[nodiscard]] exec::Extras usual_extras() const { return {.moves_ports = jobs > 1}; }

  static constexpr Duration longest_clean_run = std::chrono::minutes{10};

  const exec::Arguments& arguments_;
  const exec::Plan& plan_;
  std::optional<Duration> timeout_;
  Duration usual_{};
};

}  // namespace verbsim::exploring
