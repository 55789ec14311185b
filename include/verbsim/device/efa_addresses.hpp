#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <utility>
#include <verbsim/device/adapter_state.hpp>

// EFA knows a peer by the address handle that the receiver's PD has for it.
namespace verbsim::detail::sim {

/// In a completion's `slid`, for a sender that has no address handle here.
inline constexpr std::uint16_t unknown_ah_number = 0xffff;

/// Handles for one GID share their number, so the port's serial serves. 0 if it leads nowhere.
inline std::uint16_t ah_number(const Ah& ah) {
  return ah.route.host != no_host ? port_serial(ah.route.host, ah.route.destination_port_index) : 0;
}

inline void learn_port(AdapterState& adapter, const Ah& ah) {
  if (has_srd(adapter.profile)) ++adapter.known_ports[{&root_of(as<Pd>(ah.pd)), ah_number(ah)}];
}

inline void forget_port(AdapterState& adapter, const Ah& ah) {
  const auto known = adapter.known_ports.find({&root_of(as<Pd>(ah.pd)), ah_number(ah)});
  if (known != adapter.known_ports.end() && --known->second == 0) adapter.known_ports.erase(known);
}

inline bool knows_sender(const AdapterState& adapter, const Qp& qp, const Packet& packet) {
  return adapter.known_ports.contains(
      {&root_of(as<Pd>(qp.pd)), port_serial(packet.source, packet.route.source_port_index)});
}

/// The provider never writes `pkey_index`, so that carries the port for `efadv_wc_read_sgid`.
inline void describe_efa_sender(const AdapterState& adapter, const Qp& qp, const Packet& packet,
                                ibv_wc& wc) {
  wc.src_qp = packet.source_qp;
  wc.pkey_index = port_serial(packet.source, packet.route.source_port_index);
  wc.slid = knows_sender(adapter, qp, packet) ? wc.pkey_index : unknown_ah_number;
  wc.wc_flags &= ~unsigned{IBV_WC_GRH};
}

}  // namespace verbsim::detail::sim
