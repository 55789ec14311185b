#pragma once

#include <string_view>
#include <vector>
#include <verbsim/core/detail/spelling.hpp>
#include <verbsim/profile/built_in.hpp>

namespace verbsim {

/// A built-in profile. Throws std::invalid_argument, suggesting the nearest name.
inline const Profile& profile_named(std::string_view name) {
  std::vector<std::string_view> names;
  names.reserve(detail::profile_table.size());
  for (const Profile& profile : detail::profile_table) names.push_back(profile.name);
  return detail::profile_table.at(detail::choose("profile", name, names));
}

}  // namespace verbsim
