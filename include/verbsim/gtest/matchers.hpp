// The predicates as matchers, for EXPECT_THAT and ASSERT_THAT. Those macros are in <gmock/gmock.h>.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <ostream>
#include <string>
#include <utility>
#include <verbsim/gtest/assertions.hpp>

// NOLINTBEGIN(readability-identifier-naming): GoogleTest names these.
namespace verbsim {
namespace detail {

template <class Judge>
class Matcher {
 public:
  using is_gtest_matcher = void;

  Matcher(std::string description, Judge judge)
      : description_(std::move(description)), judge_(std::move(judge)) {}

  /// After a mismatch EXPECT_THAT asks again, for the reason. That must not take a second
  /// completion.
  template <class Value>
  bool MatchAndExplain(const Value& value, std::ostream* out) const {
    const auto* address = reinterpret_cast<const void*>(&value);
    const bool repeated = out != nullptr && unexplained_ && unexplained_->first == address;
    const predicates::Judgement judgement = repeated ? unexplained_->second : judge_(value);
    unexplained_.reset();
    if (out == nullptr) unexplained_.emplace(address, judgement);
    if (out != nullptr) *out << judgement.text;
    return judgement.holds;
  }

  void DescribeTo(std::ostream* out) const { *out << description_; }
  void DescribeNegationTo(std::ostream* out) const { *out << "not (" << description_ << ')'; }

 private:
  std::string description_;
  Judge judge_;
  mutable std::optional<std::pair<const void*, predicates::Judgement>> unexplained_;
};

}  // namespace detail

/// \cond
// GoogleTest would print these as bytes.
inline void PrintTo(const CompletionQueue& cq, std::ostream* out) {
  *out << "a CQ of " << cq.capacity() << " entries";
}
inline void PrintTo(const Device& device, std::ostream* out) { *out << device.name(); }
template <class Transport>
void PrintTo(const QueuePair<Transport>& qp, std::ostream* out) {
  *out << fmt::format("QP {:#x}", qp.number());
}
inline void PrintTo(const Posted& posted, std::ostream* out) { *out << posted.count << " posted"; }
inline void PrintTo(Kind kind, std::ostream* out) { *out << name(kind); }
/// \endcond

namespace gtest {

/// Matches a CompletionQueue, as `completes` does.
inline auto Completes(const Expected& expected = {}, Duration within = patience) {
  return detail::Matcher{"completes with " + detail::predicates::text_of(expected),
                         [=](const CompletionQueue& cq) {
                           return detail::predicates::completes(cq, expected, within);
                         }};
}

/// Matches a CompletionQueue, as `stays_empty` does.
inline auto StaysEmpty(Duration span = detail::predicates::quiet_span) {
  return detail::Matcher{
      "stays empty for " + detail::duration_text(span),
      [=](const CompletionQueue& cq) { return detail::predicates::stays_empty(cq, span); }};
}

/// Matches a queue pair, as `in_state` does.
inline auto InState(ibv_qp_state state) {
  return detail::Matcher{fmt::format("is in {}", name(state)),
                         [=](const auto& qp) { return detail::predicates::in_state(qp, state); }};
}

/// Matches a Device, as `raises` does.
inline auto Raises(ibv_event_type event, Duration within = patience) {
  return detail::Matcher{fmt::format("raises {}", name(event)), [=](const Device& device) {
                           return detail::predicates::raises(device, event, within);
                         }};
}

/// Matches what a `post` returns, as `posts` does.
inline auto Posts(int error = 0) {
  return detail::Matcher{"is answered with " + detail::predicates::answer_text(error),
                         [=](Posted posted) { return detail::predicates::posts(posted, error); }};
}

/// Matches a TestBody, as `survives_sweep` does.
inline auto SurvivesSweep(const ExploreOptions& options = testing::explore_options()) {
  return detail::Matcher{"survives a sweep", [=](const TestBody& body) {
                           return detail::explore_in_gtest(detail::Strategy::sweep, body, options);
                         }};
}

/// Matches a TestBody, as `survives_search` does.
inline auto SurvivesSearch(const ExploreOptions& options = testing::explore_options()) {
  return detail::Matcher{"survives a search", [=](const TestBody& body) {
                           return detail::explore_in_gtest(detail::Strategy::search, body, options);
                         }};
}

}  // namespace gtest
}  // namespace verbsim
// NOLINTEND(readability-identifier-naming)
