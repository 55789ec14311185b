#pragma once

// Which port an IP address leads through, as the kernel's routing table would say.

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <verbsim/device/adapter_state.hpp>

namespace verbsim::detail::sim {

inline bool is_plugged_in(const AdapterState& adapter, std::uint8_t port_index) {
  const int index = adapter_at(adapter.profile, port_index);
  return index < adapter.adapters && !adapter.model_of(index).is_removed();
}

inline bool is_usable_for_ip(const AdapterState& adapter, std::uint8_t port_index) {
  return is_plugged_in(adapter, port_index) &&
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

/// AF_IB needs no IP address, and takes the first port on the peer's subnet.
inline std::optional<std::uint8_t> port_on_rail_of(const AdapterState& adapter, model::PortId to) {
  const model::Addresses& addresses = adapter.cluster->addresses;
  for (std::uint8_t index = 0; index < most_ports; ++index) {
    if (is_plugged_in(adapter, index) &&
        addresses.of({adapter.host, index}).rail == addresses.of(to).rail)
      return index;
  }
  return std::nullopt;
}

/// Whether this host would ask the network for the address, whoever has it.
inline bool has_route_to(const AdapterState& adapter, const IpAddress& address) {
  const model::Addresses& addresses = adapter.cluster->addresses;
  if (address.family != AF_INET) return address.bytes[0] == 0xfe && address.bytes[1] == 0x80;
  const auto is_on_link = [&](std::uint8_t index) {
    const model::Cidr own = addresses.of({adapter.host, index}).ip;
    return own.shares_subnet_with({number_in(std::span{address.bytes}.first(4)), own.prefix});
  };
  const auto port = best_port(adapter, is_on_link);
  return port && (addresses.has_router || is_on_link(*port));
}

}  // namespace verbsim::detail::sim
