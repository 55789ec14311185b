#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/inject/detail/rule_keys.hpp>
#include <verbsim/profile/lookup.hpp>
#include <verbsim/scenario/testbed.hpp>

namespace verbsim::detail {

using Schedule = std::vector<RuleSpec>;

/// A TOML string. Its writer here is not toml++, which tests need not have.
inline std::string toml_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool special = (c >= 0 && c < ' ') || c == '\x7f' || c == '"' || c == '\\';
    quoted += special ? fmt::format("\\u{:04x}", int{c}) : std::string{c};
  }
  return quoted + '"';
}

inline std::string schedule_file(const TestbedOptions& testbed, std::uint64_t seed,
                                 const Schedule& schedule) {
  std::string text =
      fmt::format("format = 1\nseed = {}\n\n[fabric]\nhosts = {}\n", seed, testbed.hosts);
  if (testbed.profile && std::ranges::count(built_in_profiles(), *testbed.profile) != 0)
    text += fmt::format("profile = {}\n", toml_string(testbed.profile->name));
  for (const RuleSpec& rule : schedule) {
    text += fmt::format("\n[[fault]]\nkind = \"{}\"\n", name(rule.kind));
    for (const RuleKey& key : rule_keys) {
      const std::string value = key.show(rule);
      if (value.empty()) continue;
      const bool bare =
          value == "true" ||
          (!value.starts_with("00") && value.find_first_not_of("0123456789") == std::string::npos);
      text += fmt::format("{} = {}\n", key.name, bare ? value : toml_string(value));
    }
  }
  return text +
         "\n# For verbsim run, which tries these faults on its own transport.\n"
         "[expect.with_recovery]\ndelivered = \"all\"\n";
}

}  // namespace verbsim::detail
