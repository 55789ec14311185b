#pragma once

#include <algorithm>
#include <string_view>

namespace verbsim::detail {

/// The start of `rest`, which then loses that and the separator.
constexpr std::string_view take_until(std::string_view& rest, char separator) {
  const std::string_view part = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), part.size() + 1));
  return part;
}

}  // namespace verbsim::detail
