#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <string_view>
#include <vector>
#include <verbsim/core/kind.hpp>

// Which of several symptoms is the root cause, for a live program and for a log alike.
namespace verbsim::detail {

/// How far a symptom can be the cause of the others. The highest is taken for the cause.
enum class Standing : std::uint8_t {
  harmless,   // An event that reports no failure.
  aftermath,  // Never the cause.
  hint,       // A warning, a probe, or a failure that has no explanation here.
  late,       // It came after a failure that it cannot account for.
  silence,    // No ACK came, which almost any other failure would account for.
  change,     // Harmless in itself, but it would account for silence.
  access,     // An event that a bad key and a bad length both raise.
  echo,       // The peer or the port holds the telling error.
  direct,
  port,
  adapter,
};

/// One symptom, in the order in which they were seen.
struct Clue {
  enum class Source : std::uint8_t { call, completion, other };

  Standing standing = Standing::hint;
  Source source = Source::other;
  std::optional<Kind> kind{};
  /// For an echo: the kinds of symptom that would account for it.
  std::span<const Kind> accounted_for_by{};
  std::string_view where{};
};

/// A live program's evidence is complete. So its first failure is the root, unless that is an echo
/// and a later symptom accounts for it.
inline void weigh_complete_evidence(std::span<Clue> clues) {
  Clue* first = nullptr;
  for (Clue& clue : clues) {
    if (clue.standing < Standing::silence) continue;
    const bool is_echo = !clue.accounted_for_by.empty();
    if (first == nullptr) {
      first = &clue;
      clue.standing = is_echo ? Standing::silence : Standing::direct;
      continue;
    }
    // An error's own flushes can overrun its CQ; only a peer's overrun can have caused it.
    const bool accounts = std::ranges::count(first->accounted_for_by, clue.kind) != 0 &&
                          !(clue.kind == Kind::cq_overrun && clue.where == first->where) &&
                          !(is_echo && clue.kind == first->kind);
    const Standing as_the_cause = is_echo ? Standing::echo : Standing::direct;
    clue.standing = accounts ? as_the_cause : Standing::late;
  }
}

/// A log may mix ranks and miss lines. So an earlier symptom lowers only what it can have led to.
inline void weigh_partial_evidence(std::span<Clue> clues) {
  bool traffic_failed = false;
  bool cause_seen = false;
  bool path_changed = false;
  for (Clue& clue : clues) {
    const Kind kind = clue.kind.value_or(Kind::flushed);
    const bool completion = clue.source == Clue::Source::completion;
    const bool connects = kind == Kind::cm_failure || kind == Kind::invalid_transition;
    const bool sets_up = connects || clue.source == Clue::Source::call || kind == Kind::queue_full;
    const auto cap = [&](Standing most) { clue.standing = std::min(clue.standing, most); };
    if ((sets_up && traffic_failed) || (connects && path_changed)) cap(Standing::late);
    if (cause_seen) cap(Standing::direct);
    traffic_failed |= completion && kind != Kind::flushed;
    cause_seen |= clue.standing == Standing::direct && (completion || kind == Kind::cq_overrun);
    path_changed |= clue.standing == Standing::change;
  }
}

enum class Coverage : std::uint8_t { complete, partial };

/// Sets each clue's standing among the others. Returns their indices, the root cause first.
inline std::vector<std::size_t> rank(std::span<Clue> clues, Coverage coverage) {
  if (coverage == Coverage::complete) {
    weigh_complete_evidence(clues);
  } else {
    weigh_partial_evidence(clues);
  }
  std::vector<std::size_t> order(clues.size());
  std::iota(order.begin(), order.end(), 0);
  // Ties go to the earlier clue.
  std::ranges::sort(order, [&](std::size_t one, std::size_t other) {
    return clues[one].standing != clues[other].standing
               ? clues[one].standing > clues[other].standing
               : one < other;
  });
  return order;
}

}  // namespace verbsim::detail
