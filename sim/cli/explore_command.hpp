#pragma once

#include <optional>
#include <string>

#include "cli/exec_command.hpp"

namespace verbsim::cli {

struct ExploreArguments {
  std::string program;  // verbsim itself, as it was called.
  ExecArguments exec{};
  std::optional<std::string> budget{};
  std::optional<std::string> shard{};
  std::optional<std::string> jobs{};
  std::optional<std::string> timeout{};
  std::optional<std::string> junit{};
  bool json = false;
};

/// Returns the exit status. Throws on bad input.
int explore(const ExploreArguments& given);

}  // namespace verbsim::cli
