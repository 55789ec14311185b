#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include "log/numbers.hpp"

namespace verbsim::detail::log {

/// A stretch of a log with its hits, and the ways to look around one. Each looks only so far.
struct Passage {
  std::string_view text;
  std::uint64_t offset = 0;  // Of the text within the log.
  std::span<const Hit> hits;

  /// Visits the hits after (`step` 1) or before (-1) hit `index`, nearest first, until `visit`
  /// returns true. Returns that hit.
  template <class Visit>
  const Hit* look(std::size_t index, int step, std::uint64_t lines, Visit visit) const {
    constexpr std::size_t most_hits = 24;
    const std::size_t reach = 300 + 100 * lines;
    const Hit& from = hits[index];
    const auto apart = [](auto a, auto b) { return a > b ? a - b : b - a; };
    for (std::size_t seen = 0; seen < most_hits; ++seen) {
      index += static_cast<std::size_t>(step);
      if (index >= hits.size()) break;
      const Hit& hit = hits[index];
      if (apart(hit.line, from.line) > lines || apart(hit.begin, from.begin) > reach) break;
      if (visit(hit)) return &hit;
    }
    return nullptr;
  }

  template <class Visit>
  const Hit* look_around(std::size_t index, std::uint64_t lines, Visit visit) const {
    const Hit* before = look(index, -1, lines, visit);
    return before != nullptr ? before : look(index, 1, lines, visit);
  }

  [[nodiscard]] bool cued(std::size_t index, Cues any, std::uint64_t lines) const {
    return look_around(index, lines,
                       [any](const Hit& hit) { return (hit.meaning.gives & any) != 0; }) != nullptr;
  }

  [[nodiscard]] Number number(const Hit& hit) const { return number_after(text, hit.end); }

  /// The lines that hold `begin` and `end`, cut short if they are long.
  [[nodiscard]] std::string quote(std::size_t begin, std::size_t end) const {
    const std::string_view first = line_at(begin);
    const auto first_end = static_cast<std::size_t>(first.data() - text.data()) + first.size();
    if (end <= first_end) return std::string{first};
    const std::string_view last = line_at(end - 1);
    const bool adjacent = std::ranges::count(text.substr(begin, end - begin), '\n') == 1;
    return fmt::format("{} {}{}", first, adjacent ? "" : "... ", last);
  }

 private:
  [[nodiscard]] std::string_view line_at(std::size_t at) const {
    constexpr std::size_t reach = 240;
    std::size_t begin = at;
    std::size_t end = at;
    while (begin > 0 && at - begin < reach && text[begin - 1] != '\n') --begin;
    while (end < text.size() && end - at < reach && text[end] != '\n') ++end;
    while (begin < at && (text[begin] == ' ' || text[begin] == '\t')) ++begin;
    while (end > at && text[end - 1] == ' ') --end;
    return text.substr(begin, end - begin);
  }
};

constexpr bool is_label(const Hit& hit, Label label) {
  return hit.meaning.role == Role::label && static_cast<Label>(hit.meaning.value) == label;
}

}  // namespace verbsim::detail::log
