#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/error.hpp>
#include <verbsim/profile/detail/behaviour.hpp>
#include <verbsim/verbs/port.hpp>

namespace verbsim::detail {

inline Gid to_gid(const ibv_gid& native) {
  Gid gid{};
  std::memcpy(gid.data(), &native, gid.size());
  return gid;
}

/// Index 0 is usually link-local, which connects without complaint and then fails at the first
/// router. So prefer RoCE v2, and within it IPv4, then any other routable address.
inline int gid_merit(const ibv_gid_entry& entry) {
  const Gid gid = to_gid(entry.gid);
  constexpr std::array<std::uint8_t, 12> ipv4_prefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const bool ipv4 = std::equal(ipv4_prefix.begin(), ipv4_prefix.end(), gid.begin());
  const bool link_local =
      ipv4 ? gid[12] == 169 && gid[13] == 254 : gid[0] == 0xfe && gid[1] == 0x80;
  return (entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? 4 : 0) + (link_local ? 0 : 2) + (ipv4 ? 1 : 0);
}

inline std::optional<ibv_gid_entry> choose_gid(Backend& backend, ibv_context* context,
                                               std::uint8_t port, const ibv_port_attr& attr,
                                               std::optional<std::uint8_t> wanted) {
  if (!wanted && attr.link_layer != IBV_LINK_LAYER_ETHERNET) wanted = 0;
  // An address vector holds the index in one byte.
  const int end = wanted ? *wanted + 1 : std::min(attr.gid_tbl_len, 256);
  std::optional<ibv_gid_entry> best;
  for (int index = wanted.value_or(0); index < end; ++index) {
    ibv_gid_entry entry{};
    if (backend.query_gid(context, port, static_cast<std::uint32_t>(index), &entry) != 0) continue;
    if (!best || gid_merit(entry) > gid_merit(*best)) best = entry;
  }
  return best;
}

inline Port discover_port(Backend& backend, ibv_context* context, int port_count,
                          const DeviceOptions& options) {
  const auto failure = [&](const char* call, int code, std::string what) {
    return Error{{.call = call,
                  .code = code,
                  .device = std::data(context->device->name),
                  .request = std::move(what)}};
  };
  const int last = options.port ? *options.port : port_count;
  for (int candidate = options.port.value_or(1); candidate <= last; ++candidate) {
    const auto number = static_cast<std::uint8_t>(candidate);
    ibv_port_attr attr{};
    if (const int code = backend.query_port(context, number, &attr)) {
      throw failure("ibv_query_port", code, fmt::format("port {} of {}", number, port_count));
    }
    if (attr.state != IBV_PORT_ACTIVE && !options.port) continue;
    const auto entry = choose_gid(backend, context, number, attr, options.gid_index);
    if (!entry) {
      throw failure("ibv_query_gid", ENODATA,
                    options.gid_index
                        ? fmt::format("port {} has no GID at index {}", number, *options.gid_index)
                        : fmt::format("port {} has no GID; give its interface an address", number));
    }
    const bool ethernet = attr.link_layer == IBV_LINK_LAYER_ETHERNET;
    return {.number = number,
            .ethernet = ethernet,
            .uses_gid = ethernet || options.gid_index || (attr.flags & IBV_QPF_GRH_REQUIRED) != 0,
            .lid = attr.lid,
            .gid_index = static_cast<std::uint8_t>(entry->gid_index),
            .gid = to_gid(entry->gid),
            .mtu = mtu_bytes(attr.active_mtu),
            .max_message = attr.max_msg_sz};
  }
  throw failure("ibv_query_port", ENETDOWN, "no port is active");
}

inline ibv_ah_attr path_to(const Port& port, const QpAddress& peer) {
  ibv_ah_attr path{};
  path.dlid = peer.lid;
  path.port_num = port.number;
  if (port.uses_gid) {
    path.is_global = 1;
    std::memcpy(&path.grh.dgid, peer.gid.data(), peer.gid.size());
    path.grh.sgid_index = port.gid_index;
    path.grh.hop_limit = 64;
  }
  return path;
}

}  // namespace verbsim::detail
