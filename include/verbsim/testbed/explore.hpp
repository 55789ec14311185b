#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <verbsim/core/detail/compilation.hpp>
#include <verbsim/testbed/exploration.hpp>

// So that a failed EXPECT is a defect, even without <verbsim/gtest.hpp>.
#ifdef GTEST_TEST
#include <verbsim/testbed/detail/gtest_failures.hpp>
#endif

namespace verbsim {

/// Runs `body` with no fault, and then once for each failure at each of its calls, requests and
/// packets.
[[nodiscard]] VERBSIM_DECL Exploration sweep(TestBody body, ExploreOptions options = {});

/// Runs `body` under each seed's order of actors and schedule of faults, until one shows a defect.
[[nodiscard]] VERBSIM_DECL Exploration search(TestBody body, ExploreOptions options = {});

namespace detail {

enum class Strategy : std::uint8_t { sweep, search };

struct TestExploration {
  Exploration score;
  /// Set if VERBSIM_FAULTS made it a replay: how many of those rules are not optional.
  std::optional<std::size_t> replayed_rules;
};

/// For test frameworks. `before_run` is given the variables that replay each run.
VERBSIM_DECL TestExploration
explore_or_replay(Strategy strategy, TestBody body, ExploreOptions options,
                  const std::function<void(const std::string&)>& before_run);

}  // namespace detail
}  // namespace verbsim

#ifndef VERBSIM_SEPARATE_COMPILATION
#include <verbsim/testbed/detail/explore_impl.hpp>
#endif
