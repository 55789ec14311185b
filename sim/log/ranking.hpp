#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include "log/traps.hpp"

namespace verbsim::detail::log {

// From a log's findings to its diagnoses, the likeliest root cause first.

enum class Part : std::uint8_t { cause, candidate, also_seen, aftermath };

constexpr std::string_view part_name(Part part) {
  return std::to_array<std::string_view>({"cause", "candidate", "also seen", "aftermath"})
      .at(static_cast<std::size_t>(part));
}

/// It points into the Findings that it was made from.
struct LogDiagnosis {
  const Explanation* explanation = nullptr;
  Part part = Part::cause;
  std::vector<const Finding*> evidence{};
  std::vector<std::string> notes{};
};

struct Analysis {
  std::vector<LogDiagnosis> diagnoses;
  /// RDMA failures that fit no kind.
  std::vector<const Finding*> unexplained;
  /// The first diagnosis rests only on a warning, or on a failure with no telling errno.
  bool guessed = false;

  /// Whether the log leaves one kind.
  [[nodiscard]] bool settled() const {
    return !diagnoses.empty() && !guessed && diagnoses.front().explanation->kind != Kind::flushed &&
           std::ranges::count(diagnoses, Part::candidate, &LogDiagnosis::part) == 0;
  }
};

inline Clue clue_of(const Judgement& judged) {
  Clue clue{judged.standing};
  const Role role = judged.finding->what.role;
  if (role == Role::call) clue.source = Clue::Source::call;
  if (role == Role::status) clue.source = Clue::Source::completion;
  if (!judged.readings.empty()) clue.kind = judged.readings.front()->kind;
  return clue;
}

/// Each finding with its standing among the others, the highest first.
inline std::vector<Judgement> ranked(const Findings& log) {
  std::vector<Judgement> all;
  for (const Finding& finding : log.list) {
    const Sighting& what = finding.what;
    const bool told_better =
        what.role == Role::call && !what.code &&
        std::ranges::any_of(log.list, [&](const Finding& other) {
          return other.what.role == Role::call && other.what.value == what.value && other.what.code;
        });
    if (told_better || (what.role == Role::event && what.value == IBV_EVENT_PORT_ACTIVE)) continue;
    Judgement& judged = all.emplace_back(judge(finding, log));
    if (what.quiet) judged.standing = std::min(judged.standing, Standing::hint);
  }
  auto clues = all | ranges::views::transform(clue_of) | ranges::to<std::vector>;
  std::vector<Judgement> sorted;
  for (const std::size_t index : rank(clues, Coverage::partial))
    sorted.emplace_back(std::move(all[index])).standing = clues[index].standing;
  return sorted;
}

inline Analysis explain(const Findings& log) {
  Analysis analysis;
  const auto entry_for = [&](const Explanation* explanation, Part part) -> LogDiagnosis& {
    for (LogDiagnosis& known : analysis.diagnoses) {
      if (known.explanation->kind == explanation->kind) return known;
    }
    return analysis.diagnoses.emplace_back(LogDiagnosis{explanation, part});
  };
  for (const Judgement& judged : ranked(log)) {
    const Standing standing = judged.standing;
    if (judged.readings.empty()) {
      analysis.unexplained.push_back(judged.finding);
      continue;
    }
    const bool first = analysis.diagnoses.empty();
    if (first) analysis.guessed = standing == Standing::hint;
    const bool follows = standing == Standing::aftermath || standing == Standing::silence;
    const Part later_part = follows ? Part::aftermath : Part::also_seen;
    LogDiagnosis& entry = entry_for(judged.readings.front(), first ? Part::cause : later_part);
    entry.evidence.push_back(judged.finding);
    for (std::string& note : traps_in(judged, log)) {
      if (std::ranges::count(entry.notes, note) == 0) entry.notes.push_back(std::move(note));
    }
    for (std::size_t other = 1; first && other < judged.readings.size(); ++other)
      entry_for(judged.readings[other], Part::candidate).evidence.push_back(judged.finding);
  }
  return analysis;
}

}  // namespace verbsim::detail::log
