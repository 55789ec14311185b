#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/profile/profile.hpp>

// Every address is a function of the host's number, so no adapter has to ask another.
namespace verbsim::detail::sim {

using GidBytes = std::array<std::uint8_t, 16>;

constexpr std::uint64_t guid_of(int host) {
  return 0x0200'0000'0000'0000U + static_cast<std::uint64_t>(host) + 1;
}

constexpr std::uint16_t lid_of(const Profile& profile, int host) {
  switch (profile.network) {
    case Network::infiniband: return static_cast<std::uint16_t>(host + 1);
    case Network::iwarp: return 1;
    case Network::roce: break;
  }
  return 0;
}

/// RoCE ports have a link-local GID and then an IPv4 one.
constexpr std::uint32_t gid_count(const Profile& profile) {
  return profile.network == Network::roce ? 2 : 1;
}
inline constexpr std::uint8_t ipv4_gid_index = 1;

/// The IPv4 addresses are from 198.18.0.0/15, which RFC 2544 sets aside for test networks.
constexpr GidBytes gid_of(int host, std::uint32_t index) {
  const auto high = static_cast<std::uint8_t>((host + 1) / 256);
  const auto low = static_cast<std::uint8_t>((host + 1) % 256);
  if (index == ipv4_gid_index)
    return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, high, low};
  return {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, high, low};
}

/// The route's host is `no_host` if nothing on the fabric has that address.
inline Route resolve(const Profile& profile, int host_count, const ibv_ah_attr& path) {
  Route route{
      .global = path.is_global != 0, .source_gid = path.grh.sgid_index, .service_level = path.sl};
  GidBytes gid{};
  std::memcpy(gid.data(), &path.grh.dgid, gid.size());
  // InfiniBand switches forward by LID, and the port then checks the GID.
  const int host =
      (profile.network == Network::infiniband ? path.dlid : gid[14] * 256 + gid[15]) - 1;
  if (host < 0 || host >= host_count) return route;
  if (!route.global) route.host = host;
  for (std::uint8_t index = 0; route.global && index < gid_count(profile); ++index) {
    if (gid != gid_of(host, index)) continue;
    route.host = host;
    route.destination_gid = index;
  }
  return route;
}

using RouteHeader = std::array<std::uint8_t, 40>;

/// RoCE v2 over IPv4 leaves 20 zero bytes and then the IP header.
inline RouteHeader ipv4_route_header(const GidBytes& from, const GidBytes& to, std::size_t length) {
  RouteHeader header{};
  const std::size_t total = 20 + length;
  const std::array<std::uint8_t, 10> start{0x45,
                                           0,
                                           static_cast<std::uint8_t>(total >> 8U),
                                           static_cast<std::uint8_t>(total),
                                           0,
                                           0,
                                           0x40,
                                           0,
                                           64,
                                           17};
  std::memcpy(&header[20], start.data(), start.size());
  std::memcpy(&header[32], &from[12], 4);
  std::memcpy(&header[36], &to[12], 4);
  std::uint32_t sum = 0;
  for (std::size_t i = 20; i < header.size(); i += 2) sum += header.at(i) * 256U + header.at(i + 1);
  while (sum > 0xffff) sum = (sum & 0xffffU) + (sum >> 16U);
  header[30] = static_cast<std::uint8_t>(~sum >> 8U);
  header[31] = static_cast<std::uint8_t>(~sum);
  return header;
}

/// The 40 bytes that start a UD receive.
inline RouteHeader route_header(const Profile& profile, const Packet& packet) {
  const GidBytes from = gid_of(packet.source, packet.route.source_gid);
  const GidBytes to = gid_of(packet.route.host, packet.route.destination_gid);
  const bool udp = profile.network == Network::roce;
  // UDP, BTH, DETH, immediate, padded payload and ICRC.
  const std::size_t length = (udp ? 8U : 0U) + 12 + 8 + (packet.has_immediate ? 4U : 0U) +
                             (packet.payload.size() + 3) / 4 * 4 + 4;
  if (packet.route.destination_gid == ipv4_gid_index) return ipv4_route_header(from, to, length);
  RouteHeader header{0x60,
                     0,
                     0,
                     0,
                     static_cast<std::uint8_t>(length >> 8U),
                     static_cast<std::uint8_t>(length),
                     static_cast<std::uint8_t>(udp ? 17 : 0x1b),
                     64};
  std::memcpy(&header[8], from.data(), from.size());
  std::memcpy(&header[24], to.data(), to.size());
  return header;
}

}  // namespace verbsim::detail::sim
