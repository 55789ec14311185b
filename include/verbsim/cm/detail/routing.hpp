#pragma once

// Which port an IP address leads through, as the kernel's routing table would say.

#include <cstdint>
#include <optional>
#include <utility>
#include <verbsim/device/adapter_state.hpp>

namespace verbsim::detail::sim {

inline bool is_usable_for_ip(const AdapterState& adapter, std::uint8_t port_index) {
  const auto index = static_cast<int>(port_index / adapter.profile.port_count);
  return index < adapter.adapters && !adapter.model_of(index).is_removed() &&
         adapter.cluster->addresses.of({adapter.host, port_index}).has_ip;
}

/// The port that scores highest, and of those the first. None if no port has an address.
template <class Score>
std::optional<std::uint8_t> best_port(const AdapterState& adapter, Score score) {
  std::optional<std::uint8_t> best;
  for (std::uint8_t index = 0; index < most_ports; ++index) {
    if (is_usable_for_ip(adapter, index) && (!best || score(index) > score(*best))) best = index;
  }
  return best;
}

/// For the real machine's addresses, and for multicast.
inline std::optional<std::uint8_t> default_port(const AdapterState& adapter) {
  return best_port(adapter, [](std::uint8_t) { return 0; });
}

/// Where several ports reach it, it is the one in the same place on this host.
inline std::optional<std::uint8_t> port_towards(const AdapterState& adapter, model::PortId to) {
  return best_port(adapter, [&](std::uint8_t index) {
    return std::pair{adapter.cluster->addresses.reach({adapter.host, index}, to),
                     index == to.index};
  });
}

}  // namespace verbsim::detail::sim
