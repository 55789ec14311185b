#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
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

struct Verdict {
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

inline Kind kind_of(const Judgement& judged) {
  return judged.readings.empty() ? Kind::flushed : judged.readings.front()->kind;
}

/// What came earlier in the log lowers the standing of what it can have led to.
inline void weigh_order(std::vector<Judgement>& all) {
  bool traffic_failed = false;
  bool cause_seen = false;
  bool path_changed = false;
  for (Judgement& judged : all) {
    const Sighting& what = judged.finding->what;
    const Kind kind = kind_of(judged);
    const bool connects = kind == Kind::cm_failure || kind == Kind::invalid_transition;
    const bool sets_up = connects || what.role == Role::call || kind == Kind::queue_full;
    const auto cap = [&](Standing most) { judged.standing = std::min(judged.standing, most); };
    if ((sets_up && traffic_failed) || (connects && path_changed)) cap(Standing::late);
    if (cause_seen) cap(Standing::direct);
    traffic_failed |= what.role == Role::status && kind != Kind::flushed;
    cause_seen |= judged.standing == Standing::direct &&
                  (what.role == Role::status || kind == Kind::cq_overrun);
    path_changed |= judged.standing == Standing::change;
  }
}

/// Each finding with its standing among the others: the highest first, and else in the log's order.
inline std::multimap<Standing, Judgement, std::greater<>> ranked(const Findings& log) {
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
  weigh_order(all);
  std::multimap<Standing, Judgement, std::greater<>> sorted;
  for (Judgement& judged : all) sorted.emplace(judged.standing, std::move(judged));
  return sorted;
}

inline Verdict explain(const Findings& log) {
  Verdict verdict;
  const auto entry_for = [&](const Explanation* explanation, Part part) -> LogDiagnosis& {
    for (LogDiagnosis& known : verdict.diagnoses) {
      if (known.explanation->kind == explanation->kind) return known;
    }
    return verdict.diagnoses.emplace_back(LogDiagnosis{explanation, part});
  };
  for (const auto& [standing, judged] : ranked(log)) {
    if (judged.readings.empty()) {
      verdict.unexplained.push_back(judged.finding);
      continue;
    }
    const bool first = verdict.diagnoses.empty();
    if (first) verdict.guessed = standing == Standing::hint;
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
  return verdict;
}

}  // namespace verbsim::detail::log
