// What `verbsim exec` tells the processes below it. They map it read-only, and so can trust it.
#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <verbsim/core/units.hpp>
#include <verbsim/fabric/detail/limits.hpp>
#include <verbsim/profile/profile.hpp>

#include "exec/stored_text.hpp"

namespace verbsim::exec {

inline constexpr const char* settings_name = "settings";
inline constexpr const char* fabric_name = "fabric";
inline constexpr std::size_t most_rules = 64;

class StoredProfile {
 public:
  void assign(const Profile& profile) {
    parameters_ = profile;
    name_.assign(profile.name);
    device_name_.assign(profile.device_name);
    firmware_.assign(profile.firmware);
    board_.assign(profile.board);
  }

  [[nodiscard]] Profile view() const {
    Profile profile = parameters_;
    profile.name = name_.view();
    profile.device_name = device_name_.view();
    profile.firmware = firmware_.view();
    profile.board = board_.view();
    return profile;
  }

 private:
  Profile parameters_;
  StoredText<64> name_;
  StoredText<64> device_name_;
  StoredText<64> firmware_;
  StoredText<64> board_;
};

struct RunSettings {  // NOLINT(clang-analyzer-optin.performance.Padding): there is one in a run.
  using RuleText = StoredText<512>;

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
  bool discovers = false;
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
  std::array<RuleText, most_rules> rules{};
};

}  // namespace verbsim::exec
