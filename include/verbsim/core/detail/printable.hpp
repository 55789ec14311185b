#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <verbsim/core/detail/take_until.hpp>

namespace verbsim::detail {

/// Users' text on one line, with control characters and stray bytes spelled out as escapes.
inline std::string printable(std::string_view text) {
  // fmt would escape these too, but they are harmless: no-break spaces and joiners among them.
  constexpr auto kept =
      std::to_array<std::string_view>({"\"", "\\", "\u00a0", "\u202f", "\u200c", "\u200d"});
  std::string result;
  const auto add_escaped = [&](std::string_view part) {
    const std::string quoted = fmt::format("{:?}", part);
    result.append(quoted, 1, quoted.size() - 2);
  };
  std::size_t start = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto* found = std::ranges::find_if(
        kept, [&](std::string_view one) { return text.substr(at).starts_with(one); });
    if (found == kept.end()) continue;
    add_escaped(text.substr(start, at - start));
    result += *found;
    start = at + found->size();
  }
  add_escaped(text.substr(start));
  return result;
}

/// The same, but lines stay lines.
inline std::string printable_lines(std::string_view text) {
  std::string lines;
  while (!text.empty()) lines += printable(take_until(text, '\n')) + '\n';
  return lines;
}

}  // namespace verbsim::detail
