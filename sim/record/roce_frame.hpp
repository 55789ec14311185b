// A packet as an Ethernet frame of RoCE v2 over IPv4 (InfiniBand 1.3, chapter 9 and annex A17).
#pragma once

#include <algorithm>
#include <array>
#include <boost/crc.hpp>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/device/route_header.hpp>

#include "record/big_endian.hpp"
#include "record/cm_datagram.hpp"

namespace verbsim::record {

using detail::Operation;
using detail::Packet;
using detail::Transport;

inline unsigned transport_bits(const Packet& packet) {
  switch (packet.transport) {
    case Transport::uc: return 0x20;
    case Transport::ud: return 0x60;
    case Transport::xrc_send:
    case Transport::xrc_recv: return 0xa0;
    // The headers of DC and SRD are not public, so their packets are shown as RC's.
    default: return 0x00;
  }
}

inline unsigned operation_bits(const Packet& packet) {
  // First, Middle, Last, Last with Immediate, Only, Only with Immediate.
  unsigned place = packet.first ? 0 : 1;
  if (packet.last) place = (packet.first ? 4U : 2U) + (packet.has_immediate ? 1U : 0U);
  switch (packet.operation) {
    case Operation::send: return packet.invalidates ? 0x15 + place / 2 : place;
    case Operation::management: return place;
    case Operation::write: return 0x06 + place;
    case Operation::read: return 0x0c;
    case Operation::read_response: return 0x0d + std::min(place, 3U);
    case Operation::atomic_response: return 0x12;
    case Operation::compare_swap: return 0x13;
    case Operation::fetch_add: return 0x14;
    default: return 0x11;
  }
}

inline unsigned syndrome(const Packet& packet) {
  constexpr unsigned ack_without_credits = 0x1f;
  if (packet.operation == Operation::nak_not_ready) return 0x20U | packet.rnr_timer;
  if (packet.operation < Operation::nak_sequence) return ack_without_credits;
  return 0x60 + static_cast<unsigned>(packet.operation) -
         static_cast<unsigned>(Operation::nak_sequence);
}

inline void put_request_headers(BigEndian& out, const Packet& packet) {
  const Operation operation = packet.operation;
  if (packet.transport == Transport::ud) out.put(4, packet.key).put(4, packet.source_qp);
  if (packet.transport == Transport::xrc_send) out.put(4, packet.srq);
  if (operation == Operation::read || (operation == Operation::write && packet.first))
    out.put(8, packet.address).put(4, packet.key).put(4, packet.length);
  if (operation == Operation::compare_swap || operation == Operation::fetch_add)
    out.put(8, packet.address).put(4, packet.key).put(8, packet.operand).put(8, packet.compare);
  // Immediate data is in network order already.
  if (packet.has_immediate) out.append(std::array{packet.immediate});
  if (packet.invalidates) out.put(4, packet.immediate);
}

/// From the BTH to the padding.
inline void put_transport(BigEndian& out, const Packet& packet) {
  constexpr unsigned management_qp = 1;
  constexpr unsigned management_key = 0x80010000;
  constexpr unsigned migrated = 0x40;
  const bool manages = packet.operation == Operation::management;
  const std::size_t padding = manages ? 0 : -packet.payload.size() % 4;
  out.put(1, transport_bits(packet) | operation_bits(packet));
  out.put(1, (packet.solicited ? 0x80 : 0) | migrated | padding << 4U).put(2, packet.pkey);
  out.put(4, manages ? management_qp : packet.destination_qp);
  out.put(1, packet.ack_requested ? 0x80 : 0).put(3, packet.psn);
  if (manages) {
    put_cm_datagram(out.put(4, management_key).put(4, management_qp), packet);
    return;
  }
  if (is_request(packet.operation)) {
    put_request_headers(out, packet);
  } else if (packet.first || packet.last) {
    out.put(1, syndrome(packet)).put(3, packet.length);
    if (packet.operation == Operation::atomic_response) out.put(8, packet.operand);
  }
  out.append(packet.payload).put(padding, 0);
}

/// `datagram` starts at the IP header. Fields that routers may change count as ones.
inline std::uint32_t invariant_crc(std::span<const std::uint8_t> datagram) {
  constexpr std::size_t routing_header = 8;
  constexpr std::size_t through_bth = 40;
  std::array<std::uint8_t, routing_header + through_bth> masked{};
  masked.fill(0xff);
  std::ranges::copy(datagram.first(through_bth), masked.begin() + routing_header);
  for (const std::size_t at : {1U, 8U, 10U, 11U, 26U, 27U, 32U})
    masked.at(routing_header + at) = 0xff;
  boost::crc_32_type crc;
  crc.process_bytes(masked.data(), masked.size());
  crc.process_bytes(datagram.data() + through_bth, datagram.size() - through_bth);
  return crc.checksum();
}

inline std::vector<std::uint8_t> roce_frame(const Packet& packet) {
  namespace sim = detail::sim;
  constexpr std::size_t ethernet_header = 14;
  constexpr unsigned roce_port = 4791;
  BigEndian transport;
  put_transport(transport, packet);
  const std::size_t udp_length = 8 + transport.bytes.size() + 4;

  detail::Route route = packet.route;
  if (route.hop_limit == 0) route.hop_limit = 64;
  const detail::GidBytes from = sim::gid_of({}, {packet.source, route.source_port_index}, true);
  const detail::GidBytes to = sim::gid_of({}, {route.host, route.destination_port_index}, true);
  BigEndian out;
  for (const detail::GidBytes& end : {to, from}) out.put(2, 0x0200).append(std::span{end}.last(4));
  const sim::RouteHeader ip = sim::ipv4_route_header(route, from, to, udp_length);
  out.put(2, 0x0800).append(std::span{ip}.last(20));
  // Adapters spread QPs over source ports, so that switches can balance them.
  out.put(2, 0xc000U | (packet.source_qp & 0x3fffU)).put(2, roce_port).put(2, udp_length).put(2, 0);
  out.append(transport.bytes);
  const std::uint32_t crc = invariant_crc(std::span{out.bytes}.subspan(ethernet_header));
  return std::move(out.put(4, __builtin_bswap32(crc)).bytes);
}

}  // namespace verbsim::record
