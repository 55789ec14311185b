#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>
#include <string>
#include <verbsim/core/detail/ip_address.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim::detail {

/// A RoCE port's GID is its IP address. Throws Error for other ports, where it is not.
inline std::string ip_address_of(const Device& device) {
  constexpr std::size_t ipv4_at = 12;
  IpAddress address{AF_INET6};
  const auto gid = device.port().gid;
  std::memcpy(address.bytes.data(), &gid, address.bytes.size());
  if (address.bytes[0] == 0xfe || address.is_any()) {
    throw Error{{.call = "ibv_query_gid",
                 .code = EADDRNOTAVAIL,
                 .device = std::data(device.native()->device->name),
                 .request = "an IP address",
                 .limit = "the port's GID does not hold a routable one"}};
  }
  if (address.bytes[0] != 0) return address.text();
  IpAddress mapped{AF_INET};
  std::ranges::copy(std::span{address.bytes}.subspan(ipv4_at), mapped.bytes.begin());
  return mapped.text();
}

}  // namespace verbsim::detail
