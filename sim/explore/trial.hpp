#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>
#include <verbsim/inject/rules/rule_keys.hpp>
#include <verbsim/testbed/detail/verdict.hpp>

#include "exec/stack.hpp"

namespace verbsim::exploring {

using detail::Verdict;
using detail::verdict_names;

struct CpuTimes {
  Duration running{};
  Duration waiting{};
};

/// It has no pointers, as it comes from another process.
struct Outcome {
  Verdict verdict = Verdict::not_run;
  Duration elapsed{};
  CpuTimes neediest{};  // Of the thread that waited longest, if the run passed the limit.
  exec::StoredText<768> detail{};
  exec::StoredStack stack{};  // Of the process that crashed or hung.
  exec::StoredText<2048> output{};
  bool timed_out = false;  // A busy machine may be to blame.
  bool broken = false;     // It could not be run, and `detail` says why.
};

/// One run of the command, with one fault or with none.
struct Trial {
  std::optional<detail::RuleSpec> rule{};
  std::string call{};
  std::vector<exec::Frame> frames{};
  /// The process's number, for when the rule's name for it turns out to change from run to run.
  std::optional<std::string> by_order{};
  std::uint64_t identity = 0;  // The same in every clean run of one build.
  std::size_t replay_of = 0;   // In a replay, the index of the trial that it repeats.
  bool tried_before = false;
  Outcome outcome{};
  unsigned replays = 0;
  unsigned recurrences = 0;  // The replays that had the same verdict.

  [[nodiscard]] std::string fault() const { return rule ? detail::rule_text(*rule) : "no fault"; }
};

/// Whether so few runs met their fault that finding nothing means nothing.
inline bool mostly_unreached(const std::vector<Trial>& trials) {
  const auto count = [&](Verdict verdict) {
    return std::ranges::count(trials, verdict,
                              [](const Trial& one) { return one.outcome.verdict; });
  };
  const auto tried = std::ssize(trials) - count(Verdict::not_run);
  const auto unreached = count(Verdict::not_reached);
  return (unreached >= 3 && 3 * unreached > tried) || (unreached == tried && !trials.empty());
}

}  // namespace verbsim::exploring
