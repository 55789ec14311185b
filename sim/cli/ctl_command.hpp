#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace verbsim::cli {

struct CtlArguments {
  enum class Operation : std::uint8_t { inject, clear, status };

  Operation operation{};
  std::optional<std::string> fabric;
  std::string rule;
  std::optional<std::string> id;
  bool json = false;
};

/// Returns the exit status. Throws std::exception for bad input.
int control_fabric(const CtlArguments& arguments);

}  // namespace verbsim::cli
