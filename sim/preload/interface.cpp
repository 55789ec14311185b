#include "preload/interface.hpp"

#include <net/if.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <stdexcept>
#include <verbsim/device/addressing.hpp>

#include "exec/identity.hpp"
#include "preload/run.hpp"

namespace verbsim::preload {
namespace {

using detail::IpAddress;

/// 198.18.x.y is carried as 127.18.x.y.
constexpr std::uint8_t fabric_octet = 198;
constexpr std::uint8_t loopback_octet = 127;

IpAddress address_of(int host, std::uint8_t port_index, bool ipv4) {
  const detail::GidBytes gid = detail::sim::gid_of(host, port_index, ipv4);
  return ipv4 ? IpAddress{AF_INET, 0, {gid[12], gid[13], gid[14], gid[15]}}
              : IpAddress{AF_INET6, 0, gid};
}

IpAddress netmask_of(sa_family_t family) {
  IpAddress mask{family};
  std::fill_n(mask.bytes.begin(), prefix_length(family) / 8, 0xff);
  return mask;
}

/// Where an IPv4 address lies in a socket's, which may be an IPv6 one that maps it.
std::uint8_t* ipv4_bytes(sockaddr* address, socklen_t length) {
  if (length >= sizeof(sockaddr_in) && address->sa_family == AF_INET)
    return reinterpret_cast<std::uint8_t*>(&reinterpret_cast<sockaddr_in*>(address)->sin_addr);
  if (length < sizeof(sockaddr_in6) || address->sa_family != AF_INET6) return nullptr;
  in6_addr& v6 = reinterpret_cast<sockaddr_in6*>(address)->sin6_addr;
  return IN6_IS_ADDR_V4MAPPED(&v6) ? &v6.s6_addr[12] : nullptr;
}

struct InterfaceEntry {
  ifaddrs entry{};
  sockaddr_storage address{};
  sockaddr_storage netmask{};
};

}  // namespace

bool has_interface() {
  if (!simulates()) return false;
  const Network network = settings().profile.view().network;
  return network == Network::roce || network == Network::iwarp;
}

std::vector<IpAddress> own_addresses() {
  std::vector<IpAddress> addresses;
  if (!has_interface()) return addresses;
  const Profile profile = settings().profile.view();
  const int ports = settings().adapters * static_cast<int>(profile.port_count);
  try {
    for (const bool ipv4 : {true, false}) {
      for (int port = 0; port < ports && (ipv4 || profile.network == Network::roce); ++port)
        addresses.push_back(address_of(exec::own_host(), static_cast<std::uint8_t>(port), ipv4));
    }
  } catch (const std::invalid_argument& no_such_host) {
    give_up(no_such_host);
  }
  return addresses;
}

IpAddress network_of(IpAddress address) {
  std::fill(address.bytes.begin() + prefix_length(address.family) / 8, address.bytes.end(), 0);
  return address;
}

bool is_on_the_fabric(const IpAddress& address) {
  const bool ipv4 = address.family == AF_INET;
  const std::size_t last = ipv4 ? 3 : 15;
  const int serial = address.bytes.at(last - 1) * 256 + address.bytes.at(last) - 1;
  const int port = serial / detail::sim::most_hosts;
  return serial >= 0 && port < int{detail::sim::most_ports} &&
         address.same_as(
             address_of(serial % detail::sim::most_hosts, static_cast<std::uint8_t>(port), ipv4)) &&
         has_interface();
}

ifaddrs* interface_entries() {
  static constinit std::array<std::atomic<InterfaceEntry*>, detail::most_hosts> by_host{};
  const std::vector<IpAddress> addresses = own_addresses();
  if (addresses.empty()) return nullptr;
  std::atomic<InterfaceEntry*>& cached = by_host.at(static_cast<std::size_t>(exec::own_host()));
  if (InterfaceEntry* known = cached) return &known->entry;
  auto* entries = new InterfaceEntry[addresses.size()];
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    auto& [entry, address, netmask] = entries[i];
    address = addresses[i].native();
    if (address.ss_family == AF_INET6)
      reinterpret_cast<sockaddr_in6&>(address).sin6_scope_id = detail::sim::loopback_index;
    netmask = netmask_of(address.ss_family).native();
    entry.ifa_next = i + 1 < addresses.size() ? &entries[i + 1].entry : nullptr;
    entry.ifa_name = const_cast<char*>(interface_name);
    entry.ifa_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
    entry.ifa_addr = reinterpret_cast<sockaddr*>(&address);
    entry.ifa_netmask = reinterpret_cast<sockaddr*>(&netmask);
  }
  cached = entries;
  return &entries->entry;
}

KernelAddress::KernelAddress(const sockaddr* address, socklen_t length, Use use)
    : address_(address) {
  if (address == nullptr || length < sizeof(sockaddr_in) || length > sizeof translated_ ||
      (address->sa_family != AF_INET && address->sa_family != AF_INET6))
    return;
  std::memcpy(&translated_, address, length);
  auto* copy = reinterpret_cast<sockaddr*>(&translated_);
  std::uint8_t* v4 = ipv4_bytes(copy, length);
  const IpAddress wanted =
      v4 != nullptr ? IpAddress{AF_INET, 0, {v4[0], v4[1], v4[2], v4[3]}} : IpAddress::of(copy);
  const auto is_it = [&](const IpAddress& own) { return own.same_as(wanted); };
  if (!is_on_the_fabric(wanted) ||
      (use == Use::bind && std::ranges::none_of(own_addresses(), is_it)))
    return;
  if (v4 != nullptr) {
    v4[0] = loopback_octet;
  } else {
    reinterpret_cast<sockaddr_in6*>(copy)->sin6_addr = in6addr_loopback;
  }
  address_ = copy;
}

void show_address(sockaddr* address, socklen_t room, socklen_t length) {
  std::uint8_t* v4 = address != nullptr ? ipv4_bytes(address, std::min(room, length)) : nullptr;
  if (v4 != nullptr && v4[0] == loopback_octet &&
      is_on_the_fabric({AF_INET, 0, {fabric_octet, v4[1], v4[2], v4[3]}}))
    v4[0] = fabric_octet;
}

}  // namespace verbsim::preload
