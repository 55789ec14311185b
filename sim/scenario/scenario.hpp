#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/inject/rule.hpp>
#include <verbsim/model/addresses.hpp>
#include <verbsim/model/switches.hpp>
#include <verbsim/profile/built_in.hpp>
#include <verbsim/transport/options.hpp>
#include "steps/step.hpp"

// A scenario file, once read.
namespace verbsim::detail {

enum class Pattern : std::uint8_t { stream, ping_pong, all_to_all, incast };

inline constexpr auto pattern_names =
    std::to_array<std::string_view>({"stream", "ping-pong", "all-to-all", "incast"});

struct Workload {
  Pattern pattern = Pattern::stream;
  std::uint32_t ranks = 2;
  std::uint64_t messages = 100;
  std::uint64_t size = 4 * KiB;
  std::optional<std::uint64_t> receiver_exits_after{};
  transport::EndpointOptions endpoint{};

  /// A stream is a chain of ranks; ping-pong and incast are stars around rank 0.
  [[nodiscard]] std::vector<transport::Rank> peers_of(transport::Rank rank) const {
    std::vector<transport::Rank> peers;
    if (pattern == Pattern::stream) {
      if (rank > 0) peers.push_back(rank - 1);
      if (rank + 1 < ranks) peers.push_back(rank + 1);
      return peers;
    }
    if (pattern != Pattern::all_to_all && rank != 0) return {0};
    for (transport::Rank other = 0; other < ranks; ++other) {
      if (other != rank) peers.push_back(other);
    }
    return peers;
  }

  [[nodiscard]] std::uint64_t total_messages() const {
    const std::uint64_t others = ranks - 1;
    switch (pattern) {
      case Pattern::ping_pong: return 2 * others * messages;
      case Pattern::all_to_all: return ranks * others * messages;
      default: return others * messages;
    }
  }
};

struct Command {
  std::vector<std::string> words;
  Duration timeout = std::chrono::minutes{1};
  std::optional<std::string> time_scale;
  bool check = false;
  bool separate_hosts = false;
  std::optional<std::string> min_traffic;
};

enum class RunKind : std::uint8_t { without_recovery, with_recovery, steps, command };

constexpr std::string_view run_name(RunKind kind) {
  return std::to_array<std::string_view>({"without_recovery", "with_recovery", "steps", "command"})
      .at(static_cast<std::size_t>(kind));
}

struct PlannedRun {
  RunKind kind{};
  std::vector<Expectation> expectations;
};

struct Scenario {
  std::string file;
  std::string profile_as_given;  // A name, or a path from the folder of `file`.
  std::string title;
  std::string simulator_only;  // The reason; empty if it runs anywhere.
  std::optional<std::uint64_t> seed;
  int hosts = 2;
  int adapters = 1;
  std::vector<model::PortSetup> ports;
  bool has_router = false;
  std::optional<Topology> topology;
  Profile profile = default_profile;
  std::vector<std::uint32_t> mtus;  // None, one for all hosts, or one for each.
  Workload workload;
  std::optional<std::uint8_t> gid_index;
  std::vector<Step> steps;
  Command command;
  /// Those of `[[fault]]`, which hold from the start, and then those of steps.
  std::vector<RuleSpec> faults;
  std::size_t faults_at_start = 0;
  std::vector<PlannedRun> runs;
  /// Around a command: whether the failure may lie in a workload or steps, which do not apply.
  bool may_lose_its_cause = false;
};

inline model::Switches switches_of(const Scenario& scenario) {
  return {scenario.topology.value_or(Topology{}), scenario.hosts,
          scenario.adapters * static_cast<int>(scenario.profile.port_count)};
}

/// The command links neither libmlx5 nor libefa.
inline void note_qp_type(Scenario& scenario, ibv_qp_type type) {
  if ((type == qp_type_dc || type == qp_type_srd) && scenario.simulator_only.empty())
    scenario.simulator_only = "only the simulator runs steps and workloads on DC and SRD";
}

}  // namespace verbsim::detail
