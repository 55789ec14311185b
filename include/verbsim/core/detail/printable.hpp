#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <string_view>

namespace verbsim::detail {

/// Users' text on one line, with control characters and stray bytes spelled out as escapes.
inline std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    // Quotes and backslashes are harmless, and fmt would escape them too.
    const std::size_t plain = std::min(text.find_first_of("\"\\"), text.size());
    const std::string quoted = fmt::format("{:?}", text.substr(0, plain));
    result.append(quoted, 1, quoted.size() - 2).append(text.substr(plain, 1));
    text.remove_prefix(std::min(plain + 1, text.size()));
  }
  return result;
}

}  // namespace verbsim::detail
