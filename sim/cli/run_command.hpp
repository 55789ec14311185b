#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace verbsim::cli {

inline constexpr int exit_as_expected = 0;
inline constexpr int exit_mismatch = 1;
inline constexpr int exit_bad_input = 2;

struct RunArguments {
  std::vector<std::string> paths;
  std::string device = "sim";
  std::optional<std::uint64_t> seed;
  std::optional<std::uint8_t> port;
  std::optional<std::uint8_t> gid_index;
  std::optional<std::string> junit;
  bool json = false;
  bool trace = false;
};

/// Returns the exit status. Throws on bad input other than a bad scenario.
int run(const RunArguments& arguments);

/// To standard error.
void complain(const std::string& message);

}  // namespace verbsim::cli
