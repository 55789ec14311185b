// A scenario's [[port]] tables, which say how ports are addressed and wired.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <verbsim/core/detail/ip_address.hpp>
#include <verbsim/device/addressing.hpp>
#include <verbsim/scenario/detail/table_reader.hpp>
#include "scenario/scenario.hpp"

namespace verbsim::detail {

inline void keep_to_the_simulator(Scenario& scenario, std::string_view reason) {
  if (scenario.simulator_only.empty()) scenario.simulator_only = reason;
}

inline model::Cidr parse_cidr(std::string_view text) {
  std::string_view prefix = text;
  const IpAddress address = IpAddress::parse(std::string{trimmed(take_until(prefix, '/'))}, 0);
  constexpr std::uint8_t first_of_multicast = 224;
  if (address.family != AF_INET || prefix.empty())
    reject(text, "none, or an IPv4 address or subnet such as 10.1.0.0/24");
  if (address.bytes[0] == 0 || address.is_loopback() || address.bytes[0] >= first_of_multicast)
    reject(text, "an address that a port can have");
  return {sim::number_in(std::span{address.bytes}.first(4)),
          static_cast<std::uint8_t>(parse_count(prefix, 8, 30))};
}

inline model::PortSetup read_port(const toml::node& node, const Scenario& scenario) {
  using Text = std::string_view;
  const auto below = [](Text text, std::int64_t end) {
    return parse_count(text, 0, static_cast<std::uint64_t>(std::max<std::int64_t>(end, 1) - 1));
  };
  model::PortSetup port;
  const auto read_address = [&](Text text) {
    port.has_address = folded(text) != "none";
    if (!*port.has_address) return;
    const model::Cidr given = port.address.emplace(parse_cidr(text));
    const std::uint32_t room = (1U << (32U - given.prefix)) - 2;
    if (!port.host && given.address != given.network()) {
      throw std::invalid_argument(
          "one address needs a host; for every host, give a subnet such as 10.1.0.0/24");
    }
    const int hosts = port.host ? index_of(*port.host) + 1 : scenario.hosts;
    if (given.address == given.network() && std::cmp_greater(hosts, room))
      throw std::invalid_argument(fmt::format("that subnet has room for only {} hosts", room));
  };
  const auto read_hidden = [&](Text text) {
    if (scenario.profile.network != Network::roce)
      throw std::invalid_argument("only RoCE has GIDs that belong to a namespace");
    const std::uint32_t length =
        std::min(scenario.profile.gid_table_length.value, model::GidTable::longest);
    port.hidden_gids =
        static_cast<std::uint8_t>(parse_count(text, 0, length - sim::gid_count(scenario.profile)));
  };
  read_table(
      node, "[[port]]",
      {scalar("host",
              [&](Text text) { port.host = Host{static_cast<int>(below(text, scenario.hosts))}; }),
       scalar("adapter",
              [&](Text text) {
                port.adapter = static_cast<std::uint8_t>(below(text, scenario.adapters));
              }),
       scalar("port",
              [&](Text text) {
                port.port =
                    static_cast<std::uint8_t>(parse_count(text, 1, scenario.profile.port_count));
              }),
       scalar("address", read_address),
       scalar("rail",
              [&](Text text) {
                port.rail = static_cast<std::uint16_t>(parse_count(text, 0, UINT16_MAX));
              }),
       scalar("hidden_gids", read_hidden)});
  if (!port.has_address && !port.rail && !port.hidden_gids)
    throw BadLine{node.source(), "a [[port]] needs address, rail or hidden_gids"};
  return port;
}

/// Throws std::invalid_argument.
inline void check_addresses_differ(const Scenario& scenario) {
  model::Addresses addresses = sim::default_addresses(scenario.profile);
  addresses.setups = scenario.ports;
  const std::uint32_t ports =
      static_cast<std::uint32_t>(scenario.adapters) * addresses.ports_per_adapter;
  std::map<std::uint32_t, int> hosts_by_address;
  for (int host = 0; host < scenario.hosts; ++host) {
    for (std::uint8_t index = 0; std::cmp_less(index, ports); ++index) {
      const model::PortAddress own = addresses.of({host, index});
      if (!own.has_ip || hosts_by_address.emplace(own.ip.address, host).second) continue;
      throw std::invalid_argument(fmt::format(
          "two ports have the address {}: one of host {}, and one of host {}",
          sim::ipv4_address(own.ip.address).text(), hosts_by_address.at(own.ip.address), host));
    }
  }
}

inline void read_ports(const toml::node& node, Scenario& scenario) {
  for (const toml::node* port : one_or_more(node)) {
    if (scenario.ports.size() == model::most_port_setups) {
      throw BadLine{port->source(), fmt::format("there may be at most {} [[port]] tables",
                                                model::most_port_setups)};
    }
    scenario.ports.push_back(read_port(*port, scenario));
  }
  check_addresses_differ(scenario);
  keep_to_the_simulator(scenario, "it sets up ports");
}

}  // namespace verbsim::detail
