#pragma once

#include <infiniband/verbs.h>

#include <endian.h>
#include <fmt/format.h>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <verbsim/device/addressing.hpp>
#include <verbsim/model/adapter.hpp>
#include <verbsim/model/cluster.hpp>

namespace verbsim::detail::sim {

struct Device : ibv_device {
  // libmlx5 reads the provider's fields, which lie past the public struct.
  std::array<std::byte, 256> padding{};
  __be64 guid = 0;
  int index = 0;  // Among its host's adapters.
};

/// Later adapters count up from the number that ends the first one's name.
inline std::string device_name(const Profile& profile, int index) {
  const std::string_view name = profile.device_name;
  if (index == 0) return std::string{name};
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  int first = 0;
  std::from_chars(name.begin() + digits, name.end(), first);
  return fmt::format("{}{}", name.substr(0, digits), std::int64_t{first} + index);
}

inline Device make_device(const Profile& profile, int host, int index) {
  const auto set = [](auto& field, const std::string& text) {
    text.copy(std::data(field), sizeof field - 1);
  };
  const bool iwarp = profile.network == Network::iwarp;
  Device device{};
  device.node_type = iwarp ? IBV_NODE_RNIC : IBV_NODE_CA;
  device.transport_type = iwarp ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  if (profile.network == Network::unspecified) {
    device.node_type = IBV_NODE_UNSPECIFIED;
    device.transport_type = IBV_TRANSPORT_UNSPECIFIED;
  }
  set(device.name, device_name(profile, index));
  set(device.dev_name, fmt::format("uverbs{}", index));
  set(device.dev_path, fmt::format("/sys/class/infiniband_verbs/uverbs{}", index));
  set(device.ibdev_path, "/sys/class/infiniband/" + device_name(profile, index));
  device.guid = htobe64(guid_of(host, port_index_of(profile, index, 1)));
  device.index = index;
  return device;
}

/// Enters the ports of a host's adapters, and the GIDs that they start with, in the model.
inline void describe_ports(const Profile& profile, int host, int adapters,
                           model::Cluster& cluster) {
  const bool roce = profile.network == Network::roce;
  for (int index = 0; index < adapters; ++index) {
    model::Adapter& adapter = cluster.adapter(Host{host}, index);
    adapter.port_count = static_cast<std::uint8_t>(profile.port_count);
    for (std::uint8_t port = 1; port <= adapter.port_count; ++port) {
      const model::PortAddress own =
          cluster.addresses.of({host, port_index_of(profile, index, port)});
      model::GidTable gids{profile.gid_table_length, roce,
                           roce ? own.hidden_gids : std::uint8_t{0}};
      for (std::uint32_t entry = 0; entry < gid_count(profile); ++entry) {
        if (own.has_ip || !gid_kind(profile, entry).ipv4)
          gids.fill(static_cast<std::uint8_t>(entry));
      }
      adapter.set_gids(port, std::move(gids));
    }
  }
}

/// A real device has its provider's table right after the public struct.
inline bool is_simulated(const ibv_device* device) {
  const void* provider = nullptr;
  std::memcpy(static_cast<void*>(&provider), device + 1, sizeof provider);
  return provider == nullptr;
}

}  // namespace verbsim::detail::sim
