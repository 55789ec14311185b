// What the command says of itself: its help, its faults, its completion and its complaints.
#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include <completion_scripts.hpp>
#include "cli/completion.hpp"
#include "cli/fault_list.hpp"
#include "cli/suggestions.hpp"
#include "io/messages.hpp"

namespace verbsim::cli {

struct HelpArguments {
  std::optional<std::string> kind;
  std::vector<std::string> command;
  std::string shell;
  std::string line;
};

inline std::string help_for(const CLI::App& app, const std::vector<std::string>& words) {
  const CLI::App* command = &app;
  std::string path;
  for (const std::string& word : words) {
    if (std::ranges::count(commands_of(*command), word) == 0)
      throw std::invalid_argument(unknown_word(*command, word));
    path += command->get_name() + ' ';
    command = command->get_subcommand(word);
  }
  return command->get_formatter()->make_help(command, path + command->get_name(),
                                             CLI::AppFormatMode::Normal);
}

/// The subcommands that describe verbsim itself. They run as they are parsed.
inline void add_help(CLI::App& app, HelpArguments& arguments) {
  app.add_subcommand("faults", "List the kinds of fault, with their keys")
      ->footer("Examples:\n  verbsim faults\n  verbsim faults port-down")
      ->callback([&] { io::print(fault_list(arguments.kind)); })
      ->add_option("kind", arguments.kind, "Only this one")
      ->type_name("KIND");
  app.add_subcommand("help", "Describe a subcommand")
      ->footer("Examples:\n  verbsim help exec\n  verbsim help ctl inject")
      ->callback([&] { io::print(help_for(app, arguments.command)); })
      ->add_option("command", arguments.command, "By default, verbsim as a whole")
      ->type_name("COMMAND");
  app.add_subcommand("completion", "Print the script that completes verbsim's arguments in a shell")
      ->footer("Examples:\n  source <(verbsim completion bash)")
      ->callback([&] {
        constexpr auto shells = std::to_array<std::string_view>({"bash", "zsh"});
        io::print(detail::choose("shell", arguments.shell, shells) == 0 ? bash_completion
                                                                        : zsh_completion);
      })
      ->add_option("shell", arguments.shell, "Which shell")
      ->required()
      ->type_name("bash|zsh");
  // For those scripts. A subcommand with no group is not listed.
  app.add_subcommand("complete")
      ->group("")
      ->callback([&] {
        for (const std::string& word : completions(app, arguments.line))
          io::print(detail::printable(word) + '\n');
      })
      ->add_option("line", arguments.line);
}

/// Names the word that the parser left over, if that is what went wrong.
inline std::string complaint(const CLI::App& app, const CLI::ParseError& error) {
  const CLI::App* chosen = &app;
  std::string path;
  while (!chosen->get_subcommands().empty() && chosen->remaining().empty()) {
    chosen = chosen->get_subcommands().front();
    path += chosen->get_name() + ' ';
  }
  const std::vector<std::string> left = chosen->remaining();
  const bool unknown = !left.empty() && left.front() != "--" &&
                       (!chosen->get_prefix_command() || left.front().starts_with('-'));
  // A subcommand of ctl passes the words that it does not know to its parent.
  const auto below = chosen->get_subcommands();
  const CLI::App& asked =
      !below.empty() && below.front()->get_fallthrough() ? *below.front() : *chosen;
  return fmt::format("{} (see verbsim {}--help)",
                     unknown ? unknown_word(asked, left.front()) : error.what(), path);
}

}  // namespace verbsim::cli
