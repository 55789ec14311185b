// The names of hosts that look separate.
#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cctype>

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace verbsim::views {

inline constexpr std::string_view host_prefix = "verbsim-host";

inline std::string host_name(int host) { return fmt::format("{}{}", host_prefix, host); }

/// Empty unless it names one of the first `hosts`.
inline std::optional<int> host_named(std::string_view name, int hosts) {
  if (name.ends_with('.')) name.remove_suffix(1);
  const auto same = [](unsigned char given, char wanted) { return std::tolower(given) == wanted; };
  if (!std::ranges::equal(name.substr(0, host_prefix.size()), host_prefix, same))
    return std::nullopt;
  int host = -1;
  const char* end = std::from_chars(name.begin() + host_prefix.size(), name.end(), host).ptr;
  return end == name.end() && host >= 0 && host < hosts ? std::optional{host} : std::nullopt;
}

}  // namespace verbsim::views
