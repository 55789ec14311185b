// Predicates for BOOST_TEST. Each says what it expected beside what it observed.
#pragma once

#include <infiniband/verbs.h>

#include <boost/test/tools/assertion_result.hpp>
#include <ostream>
#include <verbsim/core/kind.hpp>
#include <verbsim/testing/detail/predicates.hpp>
#include <verbsim/testing/expected.hpp>
#include <verbsim/verbs.hpp>

namespace verbsim {

/// Lets BOOST_TEST compare kinds.
inline std::ostream& boost_test_print_type(std::ostream& out, Kind kind) {
  return out << name(kind);
}

namespace detail {

inline boost::test_tools::assertion_result for_boost(const predicates::Judgement& judgement) {
  boost::test_tools::assertion_result result{judgement.holds};
  result.message() << judgement.text;
  return result;
}

}  // namespace detail

namespace testing {

/// Takes the next completion, and holds if that comes in time and is as expected.
inline boost::test_tools::assertion_result completes(const CompletionQueue& cq,
                                                     const Expected& expected = {},
                                                     Duration within = patience) {
  return detail::for_boost(detail::predicates::completes(cq, expected, within));
}

/// Holds if nothing completes for `span`, which is 50 ms by default. It takes what does.
inline boost::test_tools::assertion_result stays_empty(
    const CompletionQueue& cq, Duration span = detail::predicates::quiet_span) {
  return detail::for_boost(detail::predicates::stays_empty(cq, span));
}

/// Holds if the adapter reports that state, at once or within a moment.
template <class Transport>
boost::test_tools::assertion_result in_state(const QueuePair<Transport>& qp,
                                             ibv_qp_state expected) {
  return detail::for_boost(detail::predicates::in_state(qp, expected));
}

/// Takes the next asynchronous event, and holds if that comes in time and is of that type.
inline boost::test_tools::assertion_result raises(const Device& device, ibv_event_type expected,
                                                  Duration within = patience) {
  return detail::for_boost(detail::predicates::raises(device, expected, within));
}

/// Holds if posting gave that errno value. With none, every request must have been accepted.
inline boost::test_tools::assertion_result posts(Posted posted, int error = 0) {
  return detail::for_boost(detail::predicates::posts(posted, error));
}

}  // namespace testing
}  // namespace verbsim
