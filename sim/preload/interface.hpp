// The network interface behind a simulated Ethernet adapter's GIDs. It is the loopback interface,
// which every machine has, shown with the adapter's addresses and a route to the other hosts.
#pragma once

#include <ifaddrs.h>
#include <sys/socket.h>

#include <cstdint>
#include <vector>
#include <verbsim/core/detail/ip_address.hpp>

namespace verbsim::preload {

inline constexpr const char* interface_name = "lo";

/// Whether this process has such an adapter.
bool has_interface();

/// Those that this host's GIDs stand for. None without an interface.
std::vector<detail::IpAddress> own_addresses();

constexpr std::uint8_t prefix_length(sa_family_t family) { return family == AF_INET ? 16 : 64; }
detail::IpAddress network_of(detail::IpAddress address);

/// Whether it is the address of any simulated host's port.
bool is_on_the_fabric(const detail::IpAddress& address);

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
