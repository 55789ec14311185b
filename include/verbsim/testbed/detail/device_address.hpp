#pragma once

#include <fmt/format.h>
#include <unistd.h>
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <verbsim/core/detail/ip_address.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim::detail {

/// The first IPv4 address of the adapter's network interfaces, such as IPoIB's.
inline std::optional<std::string> interface_address_of(const ibv_device& device) {
  for (const auto& [name, address] : interface_addresses()) {
    const auto link = fmt::format("{}/device/net/{}", std::data(device.ibdev_path), name);
    if (address.family == AF_INET && access(link.c_str(), F_OK) == 0) return address.text();
  }
  return std::nullopt;
}

/// A RoCE port's GID is its IP address; other ports have one through an interface. Throws Error.
inline std::string ip_address_of(const Device& device) {
  constexpr std::size_t ipv4_at = 12;
  IpAddress address{AF_INET6};
  const auto gid = device.port().gid;
  std::memcpy(address.bytes.data(), &gid, address.bytes.size());
  if (address.bytes[0] == 0xfe || address.is_any()) {
    if (auto found = interface_address_of(*device.native()->device)) return *found;
    throw Error{{.call = "ibv_query_gid",
                 .code = EADDRNOTAVAIL,
                 .device = std::data(device.native()->device->name),
                 .request = "an IP address",
                 .limit = "neither the port's GID nor its network interface has one"}};
  }
  if (address.bytes[0] != 0) return address.text();
  IpAddress mapped{AF_INET};
  std::ranges::copy(std::span{address.bytes}.subspan(ipv4_at), mapped.bytes.begin());
  return mapped.text();
}

}  // namespace verbsim::detail
