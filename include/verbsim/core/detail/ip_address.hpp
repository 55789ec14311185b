#pragma once

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

namespace verbsim::detail {

/// An IPv4 or IPv6 address with a port, as plain data.
struct IpAddress {
  sa_family_t family = AF_UNSPEC;
  std::uint16_t port = 0;
  std::array<std::uint8_t, 16> bytes{};  // IPv4 takes the first four.

  /// AF_UNSPEC for null, or for any other family.
  static IpAddress of(const sockaddr* native) {
    IpAddress address;
    if (native != nullptr && native->sa_family == AF_INET) {
      const auto* v4 = reinterpret_cast<const sockaddr_in*>(native);
      address = {AF_INET, ntohs(v4->sin_port)};
      std::memcpy(address.bytes.data(), &v4->sin_addr, sizeof v4->sin_addr);
    } else if (native != nullptr && native->sa_family == AF_INET6) {
      const auto* v6 = reinterpret_cast<const sockaddr_in6*>(native);
      address = {AF_INET6, ntohs(v6->sin6_port)};
      std::memcpy(address.bytes.data(), &v6->sin6_addr, sizeof v6->sin6_addr);
    }
    return address;
  }

  /// AF_UNSPEC unless the text is a numeric address.
  static IpAddress parse(const std::string& text, std::uint16_t port) {
    for (const sa_family_t family : {sa_family_t{AF_INET}, sa_family_t{AF_INET6}}) {
      IpAddress address{family, port};
      if (inet_pton(family, text.c_str(), address.bytes.data()) == 1) return address;
    }
    return {};
  }

  static IpAddress loopback(sa_family_t family) {
    return parse(family == AF_INET ? "127.0.0.1" : "::1", 0);
  }

  [[nodiscard]] sockaddr_storage native() const {
    sockaddr_in v4{family, htons(port), {}, {}};
    sockaddr_in6 v6{family, htons(port), 0, {}, 0};
    std::memcpy(&v4.sin_addr, bytes.data(), sizeof v4.sin_addr);
    std::memcpy(&v6.sin6_addr, bytes.data(), sizeof v6.sin6_addr);
    sockaddr_storage storage{};
    if (family == AF_INET6) {
      std::memcpy(&storage, &v6, sizeof v6);
    } else {
      std::memcpy(&storage, &v4, sizeof v4);
    }
    return storage;
  }

  /// Without the port.
  [[nodiscard]] std::string text() const {
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    inet_ntop(family == AF_INET ? AF_INET : AF_INET6, bytes.data(), buffer.data(), buffer.size());
    return buffer.data();
  }

  [[nodiscard]] bool same_as(const IpAddress& other) const {
    return family == other.family && bytes == other.bytes;
  }
  [[nodiscard]] bool is_any() const { return bytes == decltype(bytes){}; }
  [[nodiscard]] bool is_multicast() const {
    return family == AF_INET ? bytes[0] >> 4U == 0xe : bytes[0] == 0xff;
  }
  [[nodiscard]] bool is_loopback() const {
    return family == AF_INET ? bytes[0] == 127 : same_as(loopback(AF_INET6));
  }
};

struct InterfaceAddress {
  std::string name;
  IpAddress address;
};

/// Those of the real machine; none if they cannot be listed.
inline std::vector<InterfaceAddress> interface_addresses() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{list, freeifaddrs};
  std::vector<InterfaceAddress> found;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next)
    found.push_back({entry->ifa_name, IpAddress::of(entry->ifa_addr)});
  return found;
}

}  // namespace verbsim::detail
