// What the processes of a run report. Any of them may have scribbled on it.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "exec/reasons.hpp"
#include "exec/run_settings.hpp"
#include "views/request.hpp"

namespace verbsim::exec {

inline constexpr const char* counters_name = "counters";

struct Counters {  // NOLINT(clang-analyzer-optin.performance.Padding): there is one in a run.
  struct Rule {
    std::atomic<std::uint64_t> fired;
    std::atomic<bool> emulated;
    std::atomic<bool> armed;
  };

  /// On a cache line of its own, so that processes do not slow each other.
  struct alignas(128) Counter {
    std::atomic<std::uint64_t> value;
  };

  std::array<Rule, most_rules> rules{};
  std::atomic<std::uint32_t> processes;  // That have opened the device.
  std::atomic<pid_t> command;
  std::atomic<Duration::rep> last_look;  // At sysfs or a list of devices, in steady time.
  std::atomic<bool> has_ranks;
  std::atomic<bool> missed_direct_verbs;   // A process asked for them while they were hidden.
  std::atomic<bool> empty_receive_failed;  // A message came to a receive of no bytes.
  std::array<Counter, 64> traffic{};       // Packets, or send requests on a real device.
                                           // Of payload. They are counted only for --min-traffic.
  Counter bytes_sent;
  Counter bytes_received;
  views::Freshness views;
  std::atomic<int> recording_failure;  // An errno value.
  Reasons reasons;
  Reasons misuse;
  Reasons warnings;  // The checker's.
};

}  // namespace verbsim::exec
