#pragma once

#include <utility>
#include <verbsim/testbed/detail/strategies.hpp>
#include <verbsim/testbed/exploration.hpp>

namespace verbsim {

/// Runs `body` with no fault, and then once for each failure at each of its calls, requests and
/// packets.
[[nodiscard]] inline Exploration sweep(TestBody body, ExploreOptions options = {}) {
  detail::Runner runner{std::move(body), std::move(options)};
  return detail::sweep_with(runner);
}

/// Runs `body` under each seed's order of actors and schedule of faults, until one shows a defect.
[[nodiscard]] inline Exploration search(TestBody body, ExploreOptions options = {}) {
  detail::Runner runner{std::move(body), std::move(options)};
  return detail::search_with(runner);
}

}  // namespace verbsim
