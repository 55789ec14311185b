#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace verbsim::cli {

struct RunArguments {
  std::vector<std::string> paths;
  std::string device = "sim";
  std::optional<std::uint64_t> seed;
  std::optional<std::uint8_t> port;
  std::optional<std::uint8_t> gid_index;
  std::optional<std::string> junit;
  std::optional<std::string> pcap;
  std::optional<std::string> html;
  bool json = false;
  bool trace = false;
  bool verbose = false;
};

/// Returns the exit status. Throws on bad input other than a bad scenario.
int run(const RunArguments& arguments);

}  // namespace verbsim::cli
