#pragma once

#include <boost/test/execution_monitor.hpp>
#include <boost/test/results_collector.hpp>
#include <boost/test/unit_test.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <verbsim/testbed/explore.hpp>
#include <verbsim/testing/environment.hpp>

namespace verbsim {
namespace detail {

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

inline boost::test_tools::assertion_result explore_in_test(Strategy strategy, TestBody body,
                                                           ExploreOptions options) {
  const bool wants_faults = options.most_faults != 0;
  // A crash ends the test, and the checkpoint is then all that is left of its run.
  const auto [score, replayed] =
      explore_or_replay(strategy, with_assertions(std::move(body)), std::move(options),
                        [](const std::string& replay) { BOOST_TEST_CHECKPOINT(replay); });
  const bool tested_nothing =
      replayed ? score.faults_fired < *replayed : score.faults_fired == 0 && wants_faults;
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
  return detail::explore_in_test(detail::Strategy::sweep, std::move(body), std::move(options));
}

inline boost::test_tools::assertion_result survives_search(
    TestBody body, ExploreOptions options = explore_options()) {
  return detail::explore_in_test(detail::Strategy::search, std::move(body), std::move(options));
}

}  // namespace testing
}  // namespace verbsim
