// What `verbsim exec` and the processes below it share: its settings, and their reports.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <system_error>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/units.hpp>
#include <verbsim/fabric/detail/limits.hpp>
#include <verbsim/profile/profile.hpp>
#include "exec/stored_text.hpp"

namespace verbsim::exec {

/// Names the run's folder, which holds the ledger, a link to the fabric and the sysfs views.
inline constexpr const char* run_variable = "VERBSIM_RUN";
inline constexpr const char* host_variable = "VERBSIM_HOST";
inline constexpr const char* ledger_name = "ledger";
inline constexpr const char* fabric_name = "fabric";

class StoredProfile {
 public:
  void assign(const Profile& profile) {
    figures_ = profile;
    name_.assign(profile.name);
    device_name_.assign(profile.device_name);
    firmware_.assign(profile.firmware);
    board_.assign(profile.board);
  }

  [[nodiscard]] Profile view() const {
    Profile profile = figures_;
    profile.name = name_.view();
    profile.device_name = device_name_.view();
    profile.firmware = firmware_.view();
    profile.board = board_.view();
    return profile;
  }

 private:
  Profile figures_;
  StoredText<64> name_;
  StoredText<64> device_name_;
  StoredText<64> firmware_;
  StoredText<64> board_;
};

/// Reasons that differ only in their numbers count as one. A process may die at any step, so
/// nothing here takes a lock.
class Reasons {
 public:
  struct Entry {
    std::atomic<std::uint64_t> likeness;
    std::atomic<std::uint64_t> count;
    std::atomic<std::uint64_t> reporters;  // A bit for each member of the roster, modulo 64.
    std::atomic<bool> written;
    StoredText<640> first;
  };

  template <class Describe>
  void add(std::string_view text, Describe describe, std::uint32_t reporter = 0) {
    const std::uint64_t likeness = likeness_of(text);
    for (Entry& entry : entries) {
      std::uint64_t held = 0;
      if (entry.likeness.compare_exchange_strong(held, likeness)) {
        entry.first.assign(describe());
        entry.written = true;
      } else if (held != likeness) {
        continue;
      }
      ++entry.count;
      entry.reporters |= std::uint64_t{1} << reporter % 64;
      return;
    }
    ++left_out;
  }

  std::array<Entry, 96> entries{};
  std::atomic<std::uint64_t> left_out;

 private:
  static std::uint64_t likeness_of(std::string_view text) {
    std::string words;
    bool in_number = false;
    for (const char c : text) {
      in_number = (c >= '0' && c <= '9') || (in_number && (c == 'x' || (c >= 'a' && c <= 'f')));
      if (!in_number) words += c;
    }
    return std::hash<std::string>{}(words) | 1U;
  }
};

struct Ledger {  // NOLINT(clang-analyzer-optin.performance.Padding): there is one in a run.
  struct Rule {
    StoredText<512> text;
    std::atomic<std::uint64_t> fired;
    std::atomic<bool> emulated;
    std::atomic<bool> armed;
  };

  /// On a cache line of its own, so that processes do not slow each other.
  struct alignas(128) Counter {
    std::atomic<std::uint64_t> value;
  };

  [[nodiscard]] bool simulated() const { return device.view().empty(); }

  [[nodiscard]] Profile profile_of(int host) const {
    Profile own = profile.view();
    if (const std::uint32_t mtu = mtus.at(static_cast<std::size_t>(host))) own.active_mtu = {mtu};
    return own;
  }

  StoredText<64> device;  // Empty for the simulator.
  bool has_profile = false;
  StoredProfile profile;
  std::array<std::uint16_t, detail::most_hosts> mtus{};  // 0 is the profile's.
  int adapters = 1;
  bool checks = false;
  bool surveys = false;
  bool moves_ports = false;
  bool records = false;
  bool records_payloads = false;
  std::uint64_t inherited_memlock = unlimited;
  bool shares_fabric = false;
  std::uint32_t first_qp_block = 0;
  double time_scale = 1;
  std::uint64_t seed = 1;
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::size_t rule_count = 0;
  std::array<Rule, 64> rules{};

  std::atomic<std::uint32_t> processes;  // That have opened the device.
  std::array<Counter, 64> traffic{};     // Packets, or send requests on a real device.
  std::atomic<int> recording_failure;    // An errno value.
  Reasons reasons;
  Reasons misuse;
};

}  // namespace verbsim::exec
