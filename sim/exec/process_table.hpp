// What a run under --check knows of each of its processes.
#pragma once

#include <fmt/format.h>
#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include <csignal>
#include "exec/stack.hpp"

namespace verbsim::exec {

inline constexpr const char* process_table_name = "process_table";

/// Tells a process from a later one with its id. Empty if it has ended.
inline std::optional<std::uint64_t> start_time_of(pid_t process) {
  constexpr std::size_t fields_to_start_time = 20;
  std::string status;
  std::getline(std::ifstream{fmt::format("/proc/{}/stat", process)}, status, '\0');
  std::istringstream after_name{status.substr(status.rfind(')') + 1)};
  const std::vector<std::string> fields{std::istream_iterator<std::string>{after_name}, {}};
  if (fields.size() < fields_to_start_time || fields.front() == "Z") return std::nullopt;
  return std::stoull(fields[fields_to_start_time - 1]);
}

/// A process that has made a verbs call, or listened for connections.
struct Member {
  enum class Server : std::uint8_t { no, unvisited, visited };

  /// Its id, unless it has ended. A scribbled one must never reach kill().
  [[nodiscard]] std::optional<pid_t> alive() const {
    const pid_t id = pid;
    const auto started = id > 0 ? start_time_of(id) : std::nullopt;
    return started && *started == start_time ? std::optional{id} : std::nullopt;
  }

  std::atomic<pid_t> pid;
  std::uint64_t start_time = 0;
  StoredText<64> name;
  StoredText<8> tag;
  std::optional<std::uint64_t> rank;
  std::optional<std::uint64_t> order;  // Of opening the device.
  bool uses_verbs = false;
  bool is_the_command = false;
  std::atomic<bool> struck;  // By a fault.
  std::atomic<Server> server;
  std::atomic<int> exit_status;
  std::atomic<int> crashed_with;
  std::atomic<bool> has_stack;
  StoredStack stack;  // Where it crashed, or was when asked.
};

struct ProcessTable {
  /// Asks a member for its stack.
  static int stack_signal() { return SIGRTMAX - 1; }

  [[nodiscard]] std::span<const Member> members() const {
    return std::span{slots}.first(std::min<std::size_t>(count, slots.size()));
  }

  std::atomic<std::uint32_t> count;
  std::array<Member, 256> slots;
  /// A TCP port that a process asked for in the upper half, and the one that it got in the lower.
  std::array<std::atomic<std::uint32_t>, 256> ports;
};

}  // namespace verbsim::exec
