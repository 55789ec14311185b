// The C library's calls that give a host's name or resolve one, for `exec --hosts`.
#include <netdb.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>

#include "c_api/interpose.hpp"
#include "exec/identity.hpp"
#include "preload/interface.hpp"
#include "views/host_names.hpp"

namespace {

using namespace verbsim;

/// It is never freed, since a hostent points to it.
char* lasting_name(int host) {
  static constinit std::array<std::atomic<char*>, detail::most_hosts> names{};
  std::atomic<char*>& name = names.at(static_cast<std::size_t>(host));
  if (name == nullptr) name = strdup(views::host_name(host).c_str());
  return name;
}

/// Null unless hosts look separate.
const char* own_name() {
  try {
    return exec::separate_hosts() != 0 ? lasting_name(exec::own_host()) : nullptr;
  } catch (const std::invalid_argument&) {
    // It says why when it looks for a device.
    return nullptr;
  }
}

std::optional<int> host_named(const char* name) {
  const auto host =
      name != nullptr ? views::host_named(name, exec::separate_hosts()) : std::nullopt;
  return host && preload::has_interface() ? host : std::nullopt;
}

/// Null unless it is the address of a host that looks separate.
const char* name_at(const detail::IpAddress& address) {
  const int hosts = exec::separate_hosts();
  const auto port = hosts != 0 ? preload::port_at(address) : std::nullopt;
  return port && port->host < hosts ? lasting_name(port->host) : nullptr;
}

const char* name_at(const void* bytes, socklen_t length, int family) {
  detail::IpAddress address{AF_INET};
  if (family != AF_INET || length != sizeof(in_addr)) return nullptr;
  std::memcpy(address.bytes.data(), bytes, length);
  return name_at(address);
}

/// The C library builds the answer, from the address in figures. `look_up` returns the entry or
/// null.
template <class LookUp>
hostent* entry_for(const char* name, LookUp look_up) {
  const auto host = host_named(name);
  if (!host) return look_up(name);
  hostent* entry = look_up(preload::address_of_host(*host).text().c_str());
  if (entry != nullptr) entry->h_name = lasting_name(*host);
  return entry;
}

}  // namespace

VERBSIM_INTERPOSE(int, uname, utsname* into) {
  const int result = VERBSIM_NEXT(uname)(into);
  if (const char* name = result == 0 ? own_name() : nullptr)
    std::strncpy(std::data(into->nodename), name, sizeof into->nodename - 1);
  return result;
}

VERBSIM_INTERPOSE(int, gethostname, char* into, std::size_t room) {
  const char* name = own_name();
  if (name == nullptr) return VERBSIM_NEXT(gethostname)(into, room);
  std::memcpy(into, name, std::min(room, std::strlen(name) + 1));
  if (room > std::strlen(name)) return 0;
  errno = ENAMETOOLONG;
  return -1;
}

VERBSIM_INTERPOSE(int, __gethostname_chk, char* into, std::size_t size, std::size_t room) {
  return size <= room ? own_gethostname(into, size)
                      : VERBSIM_NEXT(__gethostname_chk)(into, size, room);
}

VERBSIM_INTERPOSE(int, getaddrinfo, const char* name, const char* service, const addrinfo* hints,
                  addrinfo** found) {
  const auto host = host_named(name);
  if (!host || (hints != nullptr && (hints->ai_flags & AI_NUMERICHOST) != 0))
    return VERBSIM_NEXT(getaddrinfo)(name, service, hints, found);
  addrinfo wanted = hints != nullptr ? *hints : addrinfo{};
  // The real machine may have no IPv4 address but loopback's.
  wanted.ai_flags &= ~AI_ADDRCONFIG;
  const int result = VERBSIM_NEXT(getaddrinfo)(preload::address_of_host(*host).text().c_str(),
                                               service, &wanted, found);
  if (result == 0 && (*found)->ai_canonname != nullptr)
    std::free(std::exchange((*found)->ai_canonname, strdup(lasting_name(*host))));
  return result;
}

VERBSIM_INTERPOSE(int, getnameinfo, const sockaddr* address, socklen_t length, char* host,
                  socklen_t host_room, char* service, socklen_t service_room, int flags) {
  const bool wants_name = address != nullptr && length >= sizeof(sockaddr_in) &&
                          address->sa_family == AF_INET && host != nullptr && host_room != 0 &&
                          (flags & NI_NUMERICHOST) == 0;
  const char* name = wants_name ? name_at(detail::IpAddress::of(address)) : nullptr;
  if (name == nullptr) {
    return VERBSIM_NEXT(getnameinfo)(address, length, host, host_room, service, service_room,
                                     flags);
  }
  if (std::strlen(name) >= host_room) return EAI_OVERFLOW;
  std::memcpy(host, name, std::strlen(name) + 1);
  return VERBSIM_NEXT(getnameinfo)(address, length, nullptr, 0, service, service_room,
                                   flags & ~NI_NAMEREQD);
}

VERBSIM_INTERPOSE(hostent*, gethostbyname, const char* name) {
  return entry_for(name, VERBSIM_NEXT(gethostbyname));
}

VERBSIM_INTERPOSE(hostent*, gethostbyname2, const char* name, int family) {
  return entry_for(name,
                   [&](const char* text) { return VERBSIM_NEXT(gethostbyname2)(text, family); });
}

VERBSIM_INTERPOSE(int, gethostbyname2_r, const char* name, int family, hostent* entry, char* buffer,
                  std::size_t room, hostent** found, int* error) {
  int result = 0;
  entry_for(name, [&](const char* text) {
    result = VERBSIM_NEXT(gethostbyname2_r)(text, family, entry, buffer, room, found, error);
    return result == 0 ? *found : nullptr;
  });
  return result;
}

VERBSIM_INTERPOSE(int, gethostbyname_r, const char* name, hostent* entry, char* buffer,
                  std::size_t room, hostent** found, int* error) {
  return host_named(name) ? own_gethostbyname2_r(name, AF_INET, entry, buffer, room, found, error)
                          : VERBSIM_NEXT(gethostbyname_r)(name, entry, buffer, room, found, error);
}

VERBSIM_INTERPOSE(hostent*, gethostbyaddr, const void* address, socklen_t length, int family) {
  const char* name = name_at(address, length, family);
  return name != nullptr ? own_gethostbyname(name)
                         : VERBSIM_NEXT(gethostbyaddr)(address, length, family);
}

VERBSIM_INTERPOSE(int, gethostbyaddr_r, const void* address, socklen_t length, int family,
                  hostent* entry, char* buffer, std::size_t room, hostent** found, int* error) {
  const char* name = name_at(address, length, family);
  return name != nullptr ? own_gethostbyname_r(name, entry, buffer, room, found, error)
                         : VERBSIM_NEXT(gethostbyaddr_r)(address, length, family, entry, buffer,
                                                         room, found, error);
}
