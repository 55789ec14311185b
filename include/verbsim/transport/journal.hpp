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
  struct Action {
    std::string what;
    std::uint64_t times = 1;
  };

  Evidence evidence;
  std::vector<Action> actions;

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
