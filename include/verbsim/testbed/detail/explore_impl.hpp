#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/read_variable.hpp>
#include <verbsim/core/detail/take_until.hpp>
#include <verbsim/inject/rules/rule_flag.hpp>
#include <verbsim/testbed/detail/strategies.hpp>
#include <verbsim/testbed/explore.hpp>  // NOLINT(misc-header-include-cycle)

// NOLINTBEGIN(misc-definitions-in-headers): they are inline, or one library compiles them.
namespace verbsim {

VERBSIM_DECL Exploration sweep(TestBody body, ExploreOptions options) {
  detail::Runner runner{std::move(body), std::move(options)};
  return detail::sweep_with(runner);
}

VERBSIM_DECL Exploration search(TestBody body, ExploreOptions options) {
  detail::Runner runner{std::move(body), std::move(options)};
  return detail::search_with(runner);
}

namespace detail {

inline std::optional<Schedule> schedule_from_environment() {
  std::optional<Schedule> schedule;
  read_variable("VERBSIM_FAULTS", [&](std::string_view text) {
    schedule.emplace();
    while (!text.empty() && folded(text) != "none") {
      const std::string_view rule = take_until(text, ';');
      if (!trimmed(rule).empty()) schedule->push_back(parse_rule(rule));
    }
  });
  return schedule;
}

VERBSIM_DECL TestExploration
explore_or_replay(Strategy strategy, TestBody body, ExploreOptions options,
                  const std::function<void(const std::string&)>& before_run) {
  std::uint64_t first_seed = options.testbed.seed;
  Runner runner{std::move(body), std::move(options)};
  runner.before_run = [&](std::uint64_t seed, const Schedule& schedule) {
    std::string rules;
    for (const RuleSpec& rule : schedule) rules += rule_text(rule) + "; ";
    before_run(
        fmt::format("VERBSIM_SEED={} VERBSIM_FAULTS='{}'", seed, rules.empty() ? "none" : rules));
  };
  const std::optional<Schedule> replayed = schedule_from_environment();
  if (!replayed)
    return {strategy == Strategy::sweep ? sweep_with(runner) : search_with(runner), {}};
  // The test's own options may not have come from the environment.
  read_variable("VERBSIM_SEED", [&](std::string_view text) { first_seed = parse_count(text); });
  if (auto defect = runner.run(first_seed, *replayed).defect)
    runner.report(std::move(defect->text), first_seed, *replayed);
  return {runner.score, std::ranges::count(*replayed, false, &RuleSpec::optional)};
}

}  // namespace detail
}  // namespace verbsim
// NOLINTEND(misc-definitions-in-headers)
