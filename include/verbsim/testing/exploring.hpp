#pragma once

#include <boost/test/execution_monitor.hpp>
#include <boost/test/results_collector.hpp>
#include <boost/test/unit_test.hpp>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/testbed/detail/failed_assertions.hpp>
#include <verbsim/testbed/explore.hpp>
#include <verbsim/testing/assertions.hpp>
#include <verbsim/testing/environment.hpp>

namespace verbsim {
namespace detail {

inline std::vector<std::string> boost_failures() {
  namespace boost_test = boost::unit_test;
  return std::vector<std::string>(
      boost_test::results_collector.results(boost_test::framework::current_test_case_id())
          .p_assertions_failed);
}

inline const bool hears_boost = FailedAssertions::listen_to(boost_failures);

inline boost::test_tools::assertion_result explore_in_test(Strategy strategy, TestBody body,
                                                           ExploreOptions options) {
  const auto whole = [body = std::move(body)](Testbed& testbed) {
    try {
      body(testbed);
    } catch (const boost::execution_aborted&) {  // NOLINT(bugprone-empty-catch): it was counted.
    }
  };
  // A crash ends the test, and the checkpoint is then all that is left of its run.
  const predicates::Judgement judgement =
      predicates::survives(strategy, whole, std::move(options),
                           [](const std::string& replay) { BOOST_TEST_CHECKPOINT(replay); });
  if (judgement.holds) BOOST_TEST_MESSAGE("verbsim: " << judgement.text);
  return for_boost(judgement);
}

}  // namespace detail

namespace testing {

/// Holds if `sweep` finds no defect, and some fault fired. With VERBSIM_FAULTS it makes one run.
inline boost::test_tools::assertion_result survives_sweep(
    TestBody body, ExploreOptions options = explore_options()) {
  return detail::explore_in_test(detail::Strategy::sweep, std::move(body), std::move(options));
}

/// Holds if `search` finds no defect, and some fault fired unless `most_faults` is 0. With
/// VERBSIM_FAULTS it makes one run.
inline boost::test_tools::assertion_result survives_search(
    TestBody body, ExploreOptions options = explore_options()) {
  return detail::explore_in_test(detail::Strategy::search, std::move(body), std::move(options));
}

}  // namespace testing
}  // namespace verbsim
