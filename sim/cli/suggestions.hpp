#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/core/detail/spelling.hpp>

namespace verbsim::cli {

/// Those that the help lists.
inline std::vector<std::string> commands_of(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    if (!command->get_group().empty()) names.push_back(command->get_name());
  }
  return names;
}

/// With those that it passes on to its parent.
inline std::vector<const CLI::Option*> options_of(const CLI::App& app) {
  std::vector<const CLI::Option*> options = app.get_options();
  if (app.get_fallthrough()) {
    for (const CLI::Option* option : app.get_parent()->get_options()) {
      if (option != app.get_parent()->get_help_ptr()) options.push_back(option);
    }
  }
  return options;
}

inline std::vector<std::string> flags_of(const CLI::App& app) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : options_of(app)) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

/// The complaint about a word that `app` does not take.
inline std::string unknown_word(const CLI::App& app, std::string_view word) {
  const bool is_flag = word.starts_with('-');
  if (is_flag) word = word.substr(0, word.find('='));
  const std::vector<std::string> known = is_flag ? flags_of(app) : commands_of(app);
  if (known.empty()) return fmt::format("the argument '{}' was not expected", word);
  return fmt::format(
      "unknown {} '{}'{}", is_flag ? "option" : "command", word,
      detail::suggestion(word, std::vector<std::string_view>{known.begin(), known.end()}));
}

}  // namespace verbsim::cli
