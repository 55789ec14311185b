#pragma once

#include <infiniband/verbs.h>
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/profile/profile.hpp>

namespace verbsim::detail::sim {

// Every address is a function of the host's number and the port's index, so no adapter asks
// another.

inline constexpr int most_hosts = 4096;
/// With more, LIDs would run into those of multicast groups.
inline constexpr std::uint32_t most_ports = 10;
inline constexpr std::uint16_t first_multicast_lid = 0xc000;
inline constexpr std::uint32_t multicast_qp = 0xffffff;
/// Of the interface behind every RoCE GID. Linux gives `lo` this index in every namespace.
inline constexpr std::uint32_t loopback_index = 1;

constexpr std::uint8_t port_index_of(const Profile& profile, int adapter, std::uint8_t port) {
  return static_cast<std::uint8_t>(static_cast<unsigned>(adapter) * profile.port_count + port - 1);
}

/// What a port's LID, GUID and addresses are made from.
constexpr std::uint16_t port_serial(int host, std::uint8_t port_index) {
  return static_cast<std::uint16_t>(port_index * most_hosts + host + 1);
}

constexpr std::uint64_t guid_of(int host, std::uint8_t port_index) {
  return 0x0200'0000'0000'0000U + port_serial(host, port_index);
}

constexpr std::uint16_t lid_of(const Profile& profile, int host, std::uint8_t port_index = 0) {
  if (profile.network != Network::infiniband)
    return static_cast<std::uint16_t>(profile.ethernet_lid);
  return static_cast<std::uint16_t>(port_serial(host, port_index) << profile.lmc.value);
}

struct GidKind {
  bool ipv4 = false;
  bool roce_v1 = false;
};

/// RoCE ports have a link-local GID and then an IPv4 one, each perhaps after its RoCE v1 twin.
constexpr std::uint32_t gid_count(const Profile& profile) {
  if (profile.network != Network::roce) return 1;
  return std::min(profile.has_roce_v1 ? 4U : 2U, profile.gid_table_length.value);
}

constexpr GidKind gid_kind(const Profile& profile, std::uint32_t index) {
  if (profile.network != Network::roce) return {};
  return profile.has_roce_v1 ? GidKind{index >= 2, index % 2 == 0} : GidKind{index == 1};
}

/// Of a RoCE v2 GID.
constexpr std::uint8_t gid_index_for(const Profile& profile, bool ipv4) {
  if (profile.network != Network::roce) return 0;
  return static_cast<std::uint8_t>(profile.has_roce_v1 ? 1 + 2 * int{ipv4} : int{ipv4});
}

/// The IPv4 addresses are from 198.18.0.0/15, which RFC 2544 sets aside for test networks.
constexpr GidBytes gid_of(int host, std::uint8_t port_index, bool ipv4) {
  const auto high = static_cast<std::uint8_t>(port_serial(host, port_index) / 256);
  const auto low = static_cast<std::uint8_t>(port_serial(host, port_index) % 256);
  if (ipv4) return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 198, 18, high, low};
  return {0xfe, 0x80, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, high, low};
}

inline GidBytes bytes_of(const ibv_gid& gid) { return std::to_array(gid.raw); }

constexpr bool is_ipv4(const GidBytes& gid) {
  return std::ranges::equal(std::span{gid}.first(12),
                            std::span<const std::uint8_t>{gid_of(0, 0, true)}.first(12));
}

constexpr bool is_multicast(const GidBytes& gid) {
  return is_ipv4(gid) ? gid[12] >> 4U == 0xe : gid[0] == 0xff;
}

/// The route's host is `no_host` if no single port on the fabric has that address.
inline Route resolve(const Profile& profile, int host_count, const ibv_ah_attr& path) {
  const bool infiniband = profile.network == Network::infiniband;
  const GidBytes gid = bytes_of(path.grh.dgid);
  const GidKind kind = gid_kind(profile, path.grh.sgid_index);
  Route route{.global = path.is_global != 0,
              .ipv4 = kind.ipv4,
              .roce_v1 = kind.roce_v1,
              .service_level = path.sl,
              .traffic_class = path.grh.traffic_class,
              .hop_limit = path.grh.hop_limit};
  if (route.global && is_multicast(gid)) {
    if (!infiniband || path.dlid >= first_multicast_lid) route.group = gid;
    return route;
  }
  // InfiniBand switches forward by LID, and the port then checks the GID.
  const int serial = (infiniband ? path.dlid >> profile.lmc.value : gid[14] * 256 + gid[15]) - 1;
  const int host = serial % most_hosts;
  if (serial < 0 || host >= host_count || serial / most_hosts >= int{most_ports}) return route;
  route.destination_port_index = static_cast<std::uint8_t>(serial / most_hosts);
  if (!route.global || gid == gid_of(host, route.destination_port_index, route.ipv4))
    route.host = host;
  return route;
}

/// Two P_Keys match if they name one partition, and at least one is a full member's.
constexpr bool pkeys_match(std::uint16_t one, std::uint16_t other) {
  constexpr unsigned full = 0x8000;
  return (one & ~full) != 0 && ((one ^ other) & ~full) == 0 && ((one | other) & full) != 0;
}

constexpr std::uint16_t pkey_at(const Profile& profile, std::size_t index) {
  return index < profile.partition_keys.size() ? profile.partition_keys.at(index) : 0;
}

}  // namespace verbsim::detail::sim
