// What a shell offers at the end of a command line. The scripts in completion/ ask for it.
#pragma once

#include <CLI/CLI.hpp>
#include <algorithm>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/core/detail/take_until.hpp>
#include <verbsim/inject/rules/rule_keys.hpp>
#include <verbsim/profile/built_in.hpp>

#include "cli/suggestions.hpp"

namespace verbsim::cli {

/// Kinds, or after a kind its keys.
inline std::vector<std::string> rules_starting(std::string_view word) {
  std::vector<std::string> found;
  const std::size_t colon = word.find(':');
  for (const detail::KindRow& row : detail::kind_table) {
    if (!detail::is_injectable(row.kind)) continue;
    if (colon == std::string_view::npos) found.emplace_back(row.name);
    if (colon == std::string_view::npos || row.name != word.substr(0, colon)) continue;
    for (const detail::RuleKey& key : detail::rule_keys) {
      if (detail::default_of(row.kind, key.name)) {
        found.push_back(
            fmt::format("{}{}=", word.substr(0, word.find_last_of(":,") + 1), key.name));
      }
    }
  }
  return found;
}

/// By the name of the value's type, as the help shows it.
inline std::vector<std::string> values_of(const CLI::Option& option, std::string_view word) {
  const std::string type = option.get_type_name();
  if (type.starts_with("KIND")) return rules_starting(word);
  std::vector<std::string> found;
  if (type == "NAME_OR_FILE") {
    for (const Profile& profile : detail::profile_table) found.emplace_back(profile.name);
  } else if (type.find('|') != std::string::npos) {
    for (std::string_view rest = type; !rest.empty();)
      found.emplace_back(detail::take_until(rest, '|'));
  }
  return found;
}

/// Empty leaves the shell to offer files.
inline std::vector<std::string> completions(const CLI::App& root, std::string_view line) {
  const std::size_t last_word = line.rfind(' ') + 1;
  const std::string_view word = line.substr(last_word);
  line = line.substr(0, last_word);
  detail::take_until(line, ' ');
  const CLI::App* app = &root;
  const CLI::Option* awaits_value = nullptr;
  while (!line.empty()) {
    const std::string given{detail::take_until(line, ' ')};
    if (given.empty() || std::exchange(awaits_value, nullptr) != nullptr) continue;
    if (given == "help" && app == &root) continue;
    if (given == "--" || (app->get_prefix_command() && !given.starts_with('-'))) return {};
    if (std::ranges::count(commands_of(*app), given) != 0) app = app->get_subcommand(given);
    for (const CLI::Option* option : options_of(*app)) {
      if (given.starts_with("--") && option->check_name(given) && option->get_items_expected() != 0)
        awaits_value = option;
    }
  }
  std::vector<std::string> found = word.starts_with('-') ? flags_of(*app) : commands_of(*app);
  for (const CLI::Option* option : app->get_options()) {
    if (awaits_value == nullptr && found.empty() && option->get_positional()) awaits_value = option;
  }
  if (awaits_value != nullptr) found = values_of(*awaits_value, word);
  std::erase_if(found, [&](const std::string& one) { return !one.starts_with(word); });
  return found;
}

}  // namespace verbsim::cli
