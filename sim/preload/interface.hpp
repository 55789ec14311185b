// The network interface behind a simulated Ethernet adapter's GIDs. It is the loopback interface,
// which every machine has, shown with the adapter's addresses and a route to the other hosts.
#pragma once

#include <ifaddrs.h>
#include <sys/socket.h>
#include <optional>
#include <verbsim/model/addresses.hpp>

#include <cstdint>
#include <vector>
#include <verbsim/core/detail/ip_address.hpp>
#include "views/request.hpp"

namespace verbsim::preload {

using views::interface_name;

struct OwnAddress {
  detail::IpAddress address;
  std::uint8_t prefix_length;

  [[nodiscard]] detail::IpAddress netmask() const;
  [[nodiscard]] detail::IpAddress network() const;
};

/// Whether this process has such an adapter, or is on a host whose name must lead somewhere.
bool has_interface();

/// Those that this host's GIDs stand for. None without an interface.
std::vector<OwnAddress> own_addresses();

/// The simulated port that has that address, on any host. None on a real device.
std::optional<detail::model::PortId> port_at(const detail::IpAddress& address);
/// What a host's name resolves to. Call it only with an interface.
detail::IpAddress address_of_host(int host);

/// The entries to add to a list from getifaddrs. They are never freed.
ifaddrs* interface_entries();

/// The kernel does not know these addresses, so sockets use loopback ones in their place.
class KernelAddress {
 public:
  enum class Use : std::uint8_t { bind, send };

  KernelAddress(const sockaddr* address, socklen_t length, Use use);
  KernelAddress(const KernelAddress&) = delete;
  KernelAddress& operator=(const KernelAddress&) = delete;
  ~KernelAddress() = default;

  [[nodiscard]] const sockaddr* get() const { return address_; }

 private:
  const sockaddr* address_;
  sockaddr_storage translated_{};
};

/// The reverse, for an address that the kernel has written into `room` bytes.
void show_address(sockaddr* address, socklen_t room, socklen_t length);

}  // namespace verbsim::preload
