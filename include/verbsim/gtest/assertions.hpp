// Predicates for EXPECT_TRUE and ASSERT_TRUE. Each says what it expected beside what it observed.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <verbsim/gtest/detail/checkpoint.hpp>
#include <verbsim/testbed/detail/gtest_failures.hpp>
#include <verbsim/testing/detail/predicates.hpp>
#include <verbsim/testing/environment.hpp>

namespace verbsim {
namespace detail {

inline ::testing::AssertionResult for_gtest(const predicates::Judgement& judgement) {
  return ::testing::AssertionResult{judgement.holds} << judgement.text;
}

inline predicates::Judgement explore_in_gtest(Strategy strategy, TestBody body,
                                              ExploreOptions options) {
  Checkpoint checkpoint;
  predicates::Judgement judgement =
      predicates::survives(strategy, std::move(body), std::move(options),
                           [&](const std::string& replay) { checkpoint.set(replay); });
  if (judgement.holds) ::testing::Test::RecordProperty("verbsim", judgement.text);
  return judgement;
}

}  // namespace detail

namespace gtest {

using testing::Expected;
using testing::patience;

/// Takes the next completion, and holds if that comes in time and is as expected.
inline ::testing::AssertionResult completes(const CompletionQueue& cq,
                                            const Expected& expected = {},
                                            Duration within = patience) {
  return detail::for_gtest(detail::predicates::completes(cq, expected, within));
}

/// Holds if nothing completes for `span`, which is 50 ms by default. It takes what does.
inline ::testing::AssertionResult stays_empty(const CompletionQueue& cq,
                                              Duration span = detail::predicates::quiet_span) {
  return detail::for_gtest(detail::predicates::stays_empty(cq, span));
}

/// Holds if the adapter reports that state, at once or within a moment.
template <class Qp>
::testing::AssertionResult in_state(const Qp& qp, ibv_qp_state expected) {
  return detail::for_gtest(detail::predicates::in_state(qp, expected));
}

/// Takes the next asynchronous event, and holds if that comes in time and is of that type.
inline ::testing::AssertionResult raises(const Device& device, ibv_event_type expected,
                                         Duration within = patience) {
  return detail::for_gtest(detail::predicates::raises(device, expected, within));
}

/// Holds if posting gave that errno value. With none, every request must have been accepted.
inline ::testing::AssertionResult posts(Posted posted, int error = 0) {
  return detail::for_gtest(detail::predicates::posts(posted, error));
}

/// Holds if `sweep` finds no defect, and some fault fired. With VERBSIM_FAULTS it makes one run.
inline ::testing::AssertionResult survives_sweep(
    TestBody body, ExploreOptions options = testing::explore_options()) {
  return detail::for_gtest(
      detail::explore_in_gtest(detail::Strategy::sweep, std::move(body), std::move(options)));
}

/// Holds if `search` finds no defect, and some fault fired unless `most_faults` is 0. With
/// VERBSIM_FAULTS it makes one run.
inline ::testing::AssertionResult survives_search(
    TestBody body, ExploreOptions options = testing::explore_options()) {
  return detail::for_gtest(
      detail::explore_in_gtest(detail::Strategy::search, std::move(body), std::move(options)));
}

}  // namespace gtest
}  // namespace verbsim
