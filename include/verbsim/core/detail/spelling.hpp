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

/// Two letters that have changed places count as one edit.
inline std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  std::vector<std::size_t> last = row;
  std::vector<std::size_t> before_last = row;
  for (std::size_t i = 1; i <= from.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      row[j] =
          std::min({last[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1), last[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1])
        row[j] = std::min(row[j], before_last[j - 2] + 1);
    }
  }
  return row.back();
}

/// "; did you mean 'NAME'?", or nothing if more than a third of every name would have to change.
inline std::string suggestion(std::string_view text, std::span<const std::string_view> names) {
  const std::string wanted = folded(text);
  const auto distance = [&](std::string_view name) {
    const std::string candidate = folded(name);
    // An abbreviation is nearer to its word than its length suggests.
    const bool abbreviated = wanted.size() >= 3 && candidate.find(wanted) != std::string::npos;
    return abbreviated ? 1 : edit_distance(wanted, candidate);
  };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  const bool near = nearest != names.end() &&
                    3 * distance(*nearest) <= std::max(wanted.size(), folded(*nearest).size());
  return near ? fmt::format("; did you mean '{}'?", *nearest) : "";
}

/// The index of `text` among `names`, which may also be written after `prefix`.
/// Throws std::invalid_argument with the nearest name, if any is near.
inline std::size_t choose(std::string_view what, std::string_view text,
                          std::span<const std::string_view> names, std::string_view prefix = {}) {
  std::string wanted = folded(text);
  if (wanted.starts_with(folded(prefix))) wanted.erase(0, folded(prefix).size());
  if (const auto found = std::ranges::find(names, wanted, folded); found != names.end())
    return static_cast<std::size_t>(found - names.begin());
  throw std::invalid_argument(fmt::format("unknown {} '{}'{} (known: {})", what, text,
                                          suggestion(wanted, names), fmt::join(names, ", ")));
}

}  // namespace verbsim::detail
