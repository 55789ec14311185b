// What the adapter's interface adds to the kernel's answers on NETLINK_ROUTE.
#pragma once

#include <linux/rtnetlink.h>
#include <algorithm>
#include <set>
#include <string>

#include <cstdint>
#include <optional>
#include <vector>
#include <verbsim/device/addressing.hpp>

#include "preload/interface.hpp"
#include "preload/netlink/message.hpp"

namespace verbsim::preload::netlink {

inline std::string_view address_bytes(const detail::IpAddress& address) {
  return bytes_of(address.bytes).substr(0, address.family == AF_INET ? 4 : 16);
}

inline Reply address_reply(const Message& request, const OwnAddress& own) {
  const detail::IpAddress& address = own.address;
  const bool ipv4 = address.family == AF_INET;
  const ifaddrmsg header{static_cast<std::uint8_t>(address.family), own.prefix_length,
                         IFA_F_PERMANENT,
                         static_cast<std::uint8_t>(ipv4 ? RT_SCOPE_UNIVERSE : RT_SCOPE_LINK),
                         detail::sim::loopback_index};
  Reply reply{request, RTM_NEWADDR, bytes_of(header)};
  reply.bytes(IFA_ADDRESS, address_bytes(address));
  if (ipv4) reply.bytes(IFA_LOCAL, address_bytes(address)).text(IFA_LABEL, interface_name);
  return reply;
}

inline Reply route_reply(const Message& request, const detail::IpAddress& destination,
                         std::size_t length, const detail::IpAddress& source) {
  rtmsg header{};
  header.rtm_family = static_cast<std::uint8_t>(source.family);
  header.rtm_dst_len = static_cast<std::uint8_t>(length);
  header.rtm_table = RT_TABLE_MAIN;
  header.rtm_protocol = RTPROT_KERNEL;
  header.rtm_scope = source.family == AF_INET ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
  header.rtm_type = RTN_UNICAST;
  return Reply{request, RTM_NEWROUTE, bytes_of(header)}
      .number<std::uint32_t>(RTA_TABLE, RT_TABLE_MAIN)
      .bytes(RTA_DST, address_bytes(destination))
      .bytes(RTA_PREFSRC, address_bytes(source))
      .number<std::uint32_t>(RTA_OIF, detail::sim::loopback_index);
}

/// For a dump of addresses or routes, under its filters.
inline std::vector<Reply> additions_to(const Message& request) {
  const auto family = value_in<std::uint8_t>(request.payload());
  const auto allows = [&](int attribute, std::uint32_t value) {
    const auto wanted = value_in<std::uint32_t>(
        request.attribute(attribute, sizeof(rtmsg)).value_or(std::string_view{}));
    return wanted == 0 || wanted == value;
  };
  std::vector<Reply> replies;
  std::set<std::string> routed;
  for (const OwnAddress& own : own_addresses()) {
    if (family != AF_UNSPEC && family != own.address.family) continue;
    if (request.header.nlmsg_type == RTM_GETADDR &&
        value_in<ifaddrmsg>(request.payload()).ifa_index <= detail::sim::loopback_index)
      replies.push_back(address_reply(request, own));
    if (request.header.nlmsg_type == RTM_GETROUTE && routed.insert(own.network().text()).second &&
        allows(RTA_TABLE, RT_TABLE_MAIN) && allows(RTA_OIF, detail::sim::loopback_index))
      replies.push_back(route_reply(request, own.network(), own.prefix_length, own.address));
  }
  return replies;
}

/// The answer to `ip route get`, if it asks for a simulated host.
inline std::optional<Reply> route_lookup(const Message& request) {
  const auto destination = request.attribute(RTA_DST, sizeof(rtmsg));
  if (request.header.nlmsg_type != RTM_GETROUTE || request.is_dump() || !destination)
    return std::nullopt;
  const detail::IpAddress wanted{value_in<std::uint8_t>(request.payload()), 0,
                                 value_in<decltype(detail::IpAddress::bytes)>(*destination)};
  if (!port_at(wanted)) return std::nullopt;
  std::vector<OwnAddress> sources = own_addresses();
  std::erase_if(sources,
                [&](const OwnAddress& own) { return own.address.family != wanted.family; });
  if (sources.empty()) return std::nullopt;
  const auto on_link = std::ranges::find_if(sources, [&](const OwnAddress& own) {
    return own.network().same_as(OwnAddress{wanted, own.prefix_length}.network());
  });
  return route_reply(request, wanted, 8 * address_bytes(wanted).size(),
                     (on_link != sources.end() ? *on_link : sources.front()).address);
}

}  // namespace verbsim::preload::netlink
