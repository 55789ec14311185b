#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <verbsim/device/addressing.hpp>

namespace verbsim::detail::sim {

// The 40 bytes that start a UD receive.

using RouteHeader = std::array<std::uint8_t, 40>;

inline void put_16_bits(RouteHeader& header, std::size_t at, std::size_t value) {
  header.at(at) = static_cast<std::uint8_t>(value >> 8U);
  header.at(at + 1) = static_cast<std::uint8_t>(value);
}

inline constexpr std::uint8_t udp_protocol = 17;

/// RoCE v2 over IPv4 leaves 20 zero bytes and then the IP header.
inline RouteHeader ipv4_route_header(const Route& route, const GidBytes& from, const GidBytes& to,
                                     std::size_t length) {
  RouteHeader header{};
  header[20] = 0x45;
  header[21] = route.traffic_class;
  put_16_bits(header, 22, 20 + length);
  header[26] = 0x40;  // Do not fragment.
  header[28] = route.hop_limit;
  header[29] = udp_protocol;
  std::memcpy(&header[32], &from[12], 4);
  std::memcpy(&header[36], &to[12], 4);
  std::uint32_t sum = 0;
  for (std::size_t i = 20; i < header.size(); i += 2) sum += header.at(i) * 256U + header.at(i + 1);
  while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
  put_16_bits(header, 30, ~sum);
  return header;
}

inline RouteHeader route_header(const Profile& profile, const model::Addresses& addresses,
                                const Packet& packet) {
  constexpr std::uint8_t transport_follows = 0x1b;
  const Route& route = packet.route;
  const GidBytes from = gid_of(addresses, {packet.source, route.source_port_index}, route.ipv4);
  const GidBytes to =
      route.multicast() ? route.group
                        : gid_of(addresses, {route.host, route.destination_port_index}, route.ipv4);
  const bool udp = profile.network == Network::roce && !route.roce_v1;
  // UDP, BTH, DETH, immediate, padded payload and ICRC.
  const std::size_t length = (udp ? 8U : 0U) + 12 + 8 + (packet.has_immediate ? 4U : 0U) +
                             (packet.payload.size() + 3) / 4 * 4 + 4;
  if (udp && route.ipv4) return ipv4_route_header(route, from, to, length);
  RouteHeader header{};
  put_16_bits(header, 0, 0x6000U | unsigned{route.traffic_class} << 4U);
  put_16_bits(header, 4, length);
  header[6] = udp ? udp_protocol : transport_follows;
  header[7] = route.hop_limit;
  std::memcpy(&header[8], from.data(), from.size());
  std::memcpy(&header[24], to.data(), to.size());
  return header;
}

}  // namespace verbsim::detail::sim
