// The predicates of both test frameworks.
#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <chrono>
#include <functional>
#include <string>
#include <utility>
#include <verbsim/testbed/explore.hpp>
#include <verbsim/testing/expected.hpp>
#include <verbsim/verbs.hpp>

namespace verbsim::detail::predicates {

struct Judgement {
  bool holds = false;
  std::string text;
};

inline constexpr Duration quiet_span = std::chrono::milliseconds{50};

inline Judgement judged(bool holds, std::string_view expected, std::string_view observed) {
  return {holds, fmt::format("expected {}, observed {}", expected, observed)};
}

inline bool has_length(ibv_wc_opcode opcode) {
  return (opcode & IBV_WC_RECV) != 0 || opcode == IBV_WC_RDMA_READ || opcode == IBV_WC_COMP_SWAP ||
         opcode == IBV_WC_FETCH_ADD;
}

inline std::string text_of(const Completion& completion, bool length_matters = false) {
  const std::string text =
      fmt::format("{} for request {}", name(completion.status()), completion.id());
  const auto success = completion.success();
  if (!success) return fmt::format("{} (vendor {:#x})", text, completion.vendor_error());
  if (has_length(success->opcode)) return fmt::format("{} ({} bytes)", text, success->bytes);
  return length_matters ? text + " (whose length verbs leaves undefined)" : text;
}

inline std::string text_of(const testing::Expected& expected) {
  std::string text{name(expected.status)};
  if (expected.id) text += fmt::format(" for request {}", *expected.id);
  if (expected.bytes) text += fmt::format(" ({} bytes)", *expected.bytes);
  if (expected.immediate) text += fmt::format(" with immediate {}", *expected.immediate);
  return text;
}

inline std::string answer_text(int code) { return code == 0 ? "acceptance" : errno_name(code); }

inline Judgement completes(const CompletionQueue& cq, const testing::Expected& expected,
                           Duration within) {
  const auto completion = cq.wait(within);
  if (!completion) return judged(false, text_of(expected), "nothing for " + duration_text(within));
  const Success success = completion->success().value_or(Success{});
  const bool matches = completion->status() == expected.status &&
                       (!expected.id || expected.id == completion->id()) &&
                       (!expected.bytes || expected.bytes == success.bytes) &&
                       (!expected.immediate || expected.immediate == success.immediate);
  return judged(
      matches, text_of(expected),
      text_of(*completion, expected.bytes.has_value()) +
          (success.immediate ? fmt::format(" with immediate {}", *success.immediate) : ""));
}

inline Judgement stays_empty(const CompletionQueue& cq, Duration span) {
  const auto completion = cq.wait(span);
  return judged(!completion, "no completion", completion ? text_of(*completion) : "none");
}

/// A real adapter may publish a completion before the state that goes with it, so this allows a
/// moment.
template <class Qp>
Judgement in_state(const Qp& qp, ibv_qp_state expected) {
  constexpr int tries = 1000;
  ibv_qp_state state = qp.state();
  for (int i = 0; i < tries && state != expected; ++i) state = qp.state();
  return judged(state == expected, name(expected), name(state));
}

inline Judgement raises(const Device& device, ibv_event_type expected, Duration within) {
  const auto event = device.next_event(within);
  return judged(event && event->type == expected, name(expected),
                event ? std::string{name(event->type)} : "nothing for " + duration_text(within));
}

inline Judgement posts(Posted posted, int error) {
  return judged(posted.error == error, answer_text(error), answer_text(posted.error));
}

/// `before_run` is given the variables that replay each run.
inline Judgement survives(Strategy strategy, TestBody body, ExploreOptions options,
                          const std::function<void(const std::string&)>& before_run) {
  const bool wants_faults = options.most_faults != 0;
  const auto [score, replayed] =
      explore_or_replay(strategy, std::move(body), std::move(options), before_run);
  const bool tested_nothing =
      replayed ? score.faults_fired < *replayed : score.faults_fired == 0 && wants_faults;
  return {
      score.defects.empty() && !tested_nothing,
      score.text() + (replayed && tested_nothing ? "a fault of VERBSIM_FAULTS never fired\n" : "")};
}

}  // namespace verbsim::detail::predicates
