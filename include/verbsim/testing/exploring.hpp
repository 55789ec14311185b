#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <boost/test/execution_monitor.hpp>
#include <boost/test/results_collector.hpp>
#include <boost/test/unit_test.hpp>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/take_until.hpp>
#include <verbsim/inject/detail/rule_flag.hpp>
#include <verbsim/testbed/explore.hpp>
#include <verbsim/testing/environment.hpp>

namespace verbsim {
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

/// Makes a failed assertion a defect of its run.
inline TestBody with_assertions(TestBody body) {
  return [body = std::move(body)](Testbed& testbed) {
    namespace boost_test = boost::unit_test;
    const auto& failed =
        boost_test::results_collector.results(boost_test::framework::current_test_case_id())
            .p_assertions_failed;
    const auto before = failed.get();
    const auto check = [&] {
      if (failed.get() != before) throw std::runtime_error("an assertion failed");
    };
    try {
      body(testbed);
    } catch (const boost::execution_aborted&) {  // NOLINT(bugprone-empty-catch): it was counted.
    } catch (const Error&) {
      check();
      throw;
    }
    check();
  };
}

inline boost::test_tools::assertion_result explore_in_test(Exploration (*strategy)(Runner&),
                                                           TestBody body, ExploreOptions options) {
  const std::uint64_t first_seed = options.testbed.seed;
  Runner runner{with_assertions(std::move(body)), std::move(options)};
  // A crash ends the test, and this is then all that is left of its run.
  runner.before_run = [](std::uint64_t seed, const Schedule& schedule) {
    std::string rules;
    for (const RuleSpec& rule : schedule) rules += rule_text(rule) + "; ";
    BOOST_TEST_CHECKPOINT("VERBSIM_SEED=" << seed << " VERBSIM_FAULTS='"
                                          << (rules.empty() ? "none" : rules) << "'");
  };
  const std::optional<Schedule> replayed = schedule_from_environment();
  if (!replayed) {
    strategy(runner);
  } else if (std::string defect = runner.run(first_seed, *replayed).defect; !defect.empty()) {
    runner.report(std::move(defect), first_seed, *replayed);
  }
  const Exploration& score = runner.score;
  const auto must_fire = [](const RuleSpec& rule) { return !rule.optional; };
  const bool tested_nothing =
      replayed ? std::cmp_less(score.faults_fired, std::ranges::count_if(*replayed, must_fire))
               : score.faults_fired == 0 && runner.options().most_faults != 0;
  const bool holds = score.defects.empty() && !tested_nothing;
  boost::test_tools::assertion_result result{holds};
  result.message() << score.text();
  if (replayed && tested_nothing) result.message() << "a fault of VERBSIM_FAULTS never fired\n";
  if (holds) BOOST_TEST_MESSAGE("verbsim: " << score.text());
  return result;
}

}  // namespace detail

namespace testing {

/// The default options, on the device, profile and seed that the environment names.
inline ExploreOptions explore_options() { return {.testbed = options_from_environment()}; }

// These hold if there is no defect, and some fault fired. With VERBSIM_FAULTS they make one run.

inline boost::test_tools::assertion_result survives_sweep(
    TestBody body, ExploreOptions options = explore_options()) {
  return detail::explore_in_test(detail::sweep_with, std::move(body), std::move(options));
}

inline boost::test_tools::assertion_result survives_search(
    TestBody body, ExploreOptions options = explore_options()) {
  return detail::explore_in_test(detail::search_with, std::move(body), std::move(options));
}

}  // namespace testing
}  // namespace verbsim
