// These act only in a run that has a roster. The runs of `verbsim explore` would else fight over
// their programs' fixed TCP ports, and a server that no client has come to would pass for a hang.
#include <sys/socket.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <verbsim/core/detail/ip_address.hpp>

#include "c_api/interpose.hpp"
#include "preload/membership.hpp"
#include "preload/routing.hpp"
#include "preload/run.hpp"

namespace {

using namespace verbsim;
using detail::IpAddress;
using preload::roster;

/// Empty for all but a fixed TCP port in a run with a roster.
std::optional<IpAddress> fixed_port(int fd, const sockaddr* native, socklen_t length) {
  if (native == nullptr || length < sizeof(sockaddr_in) || roster() == nullptr ||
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

std::optional<std::uint16_t> stand_in_for(std::uint16_t port) {
  for (const std::uint32_t entry : roster()->ports) {
    if (entry >> 16U == port) return static_cast<std::uint16_t>(entry);
  }
  return std::nullopt;
}

void remember(std::uint16_t port, int fd) {
  sockaddr_storage bound{};
  socklen_t size = sizeof bound;
  getsockname(fd, reinterpret_cast<sockaddr*>(&bound), &size);
  const std::uint32_t both =
      std::uint32_t{port} << 16U | IpAddress::of(reinterpret_cast<sockaddr*>(&bound)).port;
  for (auto& entry : roster()->ports) {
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

bool is_this_machine(IpAddress address) {
  if (address.family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(address.bytes.data())) {
    address = {
        AF_INET, 0, {address.bytes[12], address.bytes[13], address.bytes[14], address.bytes[15]}};
  }
  return address.is_loopback() || address.is_any() ||
         std::ranges::any_of(detail::interface_addresses(),
                             [&](const auto& own) { return own.address.same_as(address); });
}

template <class Accept>
int await_visitor(Accept accept_one) {
  preload::note_listening();
  const int fd = accept_one();
  if (fd >= 0) preload::note_visitor();
  return fd;
}

}  // namespace

VERBSIM_INTERPOSE(int, bind, int fd, const sockaddr* native, socklen_t length) {
  const auto address = fixed_port(fd, native, length);
  if (!address) return VERBSIM_NEXT(bind)(fd, native, length);
  const auto known = stand_in_for(address->port);
  const std::uint16_t port = known.value_or(preload::settings().moves_ports ? 0 : address->port);
  const int result = at_port(port, VERBSIM_NEXT(bind), fd, native, length);
  if (result == 0 && !known) remember(address->port, fd);
  return result;
}

VERBSIM_INTERPOSE(int, connect, int fd, const sockaddr* native, socklen_t length) {
  const auto address = fixed_port(fd, native, length);
  const auto port = address ? stand_in_for(address->port) : std::nullopt;
  if (!port || !is_this_machine(*address)) return VERBSIM_NEXT(connect)(fd, native, length);
  return at_port(*port, VERBSIM_NEXT(connect), fd, native, length);
}

VERBSIM_INTERPOSE(int, listen, int fd, int backlog) {
  preload::note_listening();
  return VERBSIM_NEXT(listen)(fd, backlog);
}

VERBSIM_INTERPOSE(int, accept, int fd, sockaddr* peer, socklen_t* length) {
  return await_visitor([&] { return VERBSIM_NEXT(accept)(fd, peer, length); });
}

VERBSIM_INTERPOSE(int, accept4, int fd, sockaddr* peer, socklen_t* length, int flags) {
  return await_visitor([&] { return VERBSIM_NEXT(accept4)(fd, peer, length, flags); });
}
