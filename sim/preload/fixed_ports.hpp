// The runs of `verbsim explore` would fight over their programs' fixed TCP ports, so each such port
// is swapped for a free one. This acts only in a run that has a process_table.
#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <verbsim/core/detail/ip_address.hpp>

#include "preload/membership.hpp"
#include "preload/run.hpp"

namespace verbsim::preload::ports {

using detail::IpAddress;

/// Empty for all but a fixed TCP port in a run with a process_table.
inline std::optional<IpAddress> fixed_port(int fd, const sockaddr* native, socklen_t length) {
  if (native == nullptr || length < sizeof(sockaddr_in) || process_table() == nullptr ||
      (native->sa_family == AF_INET6 && length < sizeof(sockaddr_in6)))
    return std::nullopt;
  const IpAddress address = IpAddress::of(native);
  int type = 0;
  socklen_t size = sizeof type;
  if (address.port == 0 || getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &size) != 0 ||
      type != SOCK_STREAM)
    return std::nullopt;
  return address;
}

inline std::optional<std::uint16_t> stand_in_for(std::uint16_t port) {
  for (const std::uint32_t entry : process_table()->ports) {
    if (entry >> 16U == port) return static_cast<std::uint16_t>(entry);
  }
  return std::nullopt;
}

inline void remember(std::uint16_t port, int fd) {
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  getsockname(fd, reinterpret_cast<sockaddr*>(&bound), &size);
  const std::uint32_t both =
      std::uint32_t{port} << 16U | IpAddress::of(reinterpret_cast<sockaddr*>(&bound)).port;
  for (auto& entry : process_table()->ports) {
    if (std::uint32_t vacant = 0; entry.compare_exchange_strong(vacant, both)) return;
  }
}

template <class Call>
int at_port(std::uint16_t port, Call call, int fd, const sockaddr* native, socklen_t length) {
  sockaddr_storage moved{};
  std::memcpy(&moved, native, std::min<std::size_t>(length, sizeof moved));
  // Both families keep it in the same place.
  reinterpret_cast<sockaddr_in&>(moved).sin_port = htons(port);
  return call(fd, reinterpret_cast<sockaddr*>(&moved), std::min<socklen_t>(length, sizeof moved));
}

inline bool is_this_machine(IpAddress address) {
  if (address.family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(address.bytes.data())) {
    address = {
        AF_INET, 0, {address.bytes[12], address.bytes[13], address.bytes[14], address.bytes[15]}};
  }
  return address.is_loopback() || address.is_any() ||
         std::ranges::any_of(detail::interface_addresses(),
                             [&](const auto& own) { return own.address.same_as(address); });
}

template <class Bind>
int bind(Bind real, int fd, const sockaddr* native, socklen_t length) {
  const auto address = fixed_port(fd, native, length);
  if (!address) return real(fd, native, length);
  const auto known = stand_in_for(address->port);
  const std::uint16_t port = known.value_or(settings().moves_ports ? 0 : address->port);
  const int result = at_port(port, real, fd, native, length);
  if (result == 0 && !known) remember(address->port, fd);
  return result;
}

template <class Connect>
int connect(Connect real, int fd, const sockaddr* native, socklen_t length) {
  const auto address = fixed_port(fd, native, length);
  const auto port = address ? stand_in_for(address->port) : std::nullopt;
  if (!port || !is_this_machine(*address)) return real(fd, native, length);
  return at_port(*port, real, fd, native, length);
}

}  // namespace verbsim::preload::ports
