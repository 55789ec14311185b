#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/printable.hpp>
#include <verbsim/profile/detail/import.hpp>

namespace verbsim::detail {

inline std::string quoted_text(std::string_view text) {
  std::ostringstream out;
  out << toml::toml_formatter{toml::value<std::string>{text},
                              toml::format_flags::allow_unicode_strings};
  return out.str();
}

/// A file that gives every parameter, under the heading of what it rests on.
inline std::string profile_text(const DerivedProfile& derived) {
  const Profile& profile = derived.profile;
  std::string text;
  for (const std::string& note : derived.notes) text += fmt::format("# {}\n", printable(note));
  std::span<const std::uint16_t> keys = profile.partition_keys;
  while (keys.size() > 1 && keys.back() == 0) keys = keys.first(keys.size() - 1);
  text += "format = 1\n";
  for (const auto& [key, value] :
       {std::pair{"name", profile.name},
        {"base", derived.base},
        {"device_name", profile.device_name},
        {"firmware", profile.firmware},
        {"board", profile.board},
        {"network", network_names.at(static_cast<std::size_t>(profile.network))},
        {"layout", layout_names.at(static_cast<std::size_t>(profile.layout))}}) {
    text += fmt::format("{} = {}\n", key, quoted_text(value));
  }
  text += fmt::format("partition_keys = [{:#x}]\n", fmt::join(keys, ", "));
  for (const Basis basis : {Basis::measured, Basis::reported, Basis::driver, Basis::assumed}) {
    std::string lines;
    each_parameter(profile, [&](const ParameterKey& key, const auto& parameter) {
      if (parameter.basis == basis)
        lines += fmt::format("{} = {}\n", key.name, parameter_text(key, parameter.value));
    });
    if (!lines.empty())
      text += fmt::format("\n[{}]\n{}", basis_names.at(static_cast<std::size_t>(basis)), lines);
  }
  return text;
}

}  // namespace verbsim::detail
