#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/diagnose/evidence.hpp>

namespace verbsim::transport {

/// What went wrong, and what was done about it. For use on one thread.
struct Journal {
  /// One step of recovery.
  struct Action {
    std::string what;         ///< In words, such as "reconnected after a backoff".
    std::uint64_t times = 1;  ///< How often it was taken.
  };

  Evidence evidence;            ///< For `diagnose`.
  std::vector<Action> actions;  ///< In the order in which each was first taken.

  /// Adds an action, or counts it again.
  void did(std::string what) {
    const auto known = std::ranges::find(actions, what, &Action::what);
    if (known != actions.end()) {
      ++known->times;
    } else {
      actions.push_back({std::move(what)});
    }
  }
};

}  // namespace verbsim::transport
