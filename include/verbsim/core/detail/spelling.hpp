#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace verbsim::detail {

/// Names match whatever their case, spaces, hyphens and underscores.
inline std::string folded(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto c = static_cast<unsigned char>(letter);
    if (c != '-' && c != '_' && std::isspace(c) == 0) result += static_cast<char>(std::tolower(c));
  }
  return result;
}

inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i < row.size(); ++i) {
      const std::size_t replaced = diagonal + (c == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

/// The index of `text` among `names`, which may also be written after `prefix`.
/// Throws std::invalid_argument with the nearest name, if any is near.
inline std::size_t choose(std::string_view what, std::string_view text,
                          std::span<const std::string_view> names, std::string_view prefix = {}) {
  std::string wanted = folded(text);
  if (wanted.starts_with(folded(prefix))) wanted.erase(0, folded(prefix).size());
  if (const auto found = std::ranges::find(names, wanted, folded); found != names.end())
    return static_cast<std::size_t>(found - names.begin());
  const auto distance = [&](std::string_view name) {
    const std::string candidate = folded(name);
    // An abbreviation is nearer to its word than its length suggests.
    const bool abbreviated = wanted.size() >= 3 && candidate.find(wanted) != std::string::npos;
    return abbreviated ? 1 : edit_distance(wanted, candidate);
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  const bool near = 2 * distance(*nearest) <= std::max(wanted.size(), nearest->size());
  throw std::invalid_argument(fmt::format("unknown {} '{}'{} (known: {})", what, text,
                                          near ? fmt::format("; did you mean '{}'?", *nearest) : "",
                                          fmt::join(names, ", ")));
}

}  // namespace verbsim::detail
