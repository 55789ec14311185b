#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <verbsim/core/names.hpp>
#include <verbsim/profile/detail/queue_layout.hpp>
#include <verbsim/profile/profile.hpp>

// Which queues an adapter model refuses to create, with the errno and the reason.
namespace verbsim::detail {

/// Empty if the call is allowed.
struct Refusal {
  int code = 0;
  std::string reason{};

  explicit operator bool() const { return code != 0; }
};

inline Refusal over_limit(const Profile& profile, std::string_view what, std::uint64_t asked,
                          std::uint64_t limit) {
  if (asked <= limit) return {};
  return {EINVAL, fmt::format("{} allows {} {}, not {}", profile.name, limit, what, asked)};
}

constexpr bool has_capability(const Profile& profile, std::uint64_t flags) {
  return (profile.capabilities & flags) != 0;
}
constexpr bool has_windows(const Profile& profile) {
  return has_capability(profile, IBV_DEVICE_MEM_WINDOW);
}
constexpr bool has_type_2_windows(const Profile& profile) {
  return has_capability(profile, IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
}
constexpr bool has_send_with_immediate(const Profile& profile) {
  return profile.network != Network::iwarp;
}
constexpr bool has_xrc(const Profile& profile) { return has_capability(profile, IBV_DEVICE_XRC); }

/// Profiles of other makers' adapters may have mlx5's layout too.
constexpr bool has_mlx5_driver(const Profile& profile) {
  return profile.layout == QueueLayout::mlx5 &&
         (profile.vendor_id == 0x02c9 || profile.vendor_id == 0x15b3);
}

constexpr bool has_srd(const Profile& profile) { return profile.layout == QueueLayout::efa; }

constexpr bool has_transport(const Profile& profile, Transport transport) {
  switch (transport) {
    case Transport::rc: return !has_srd(profile);
    case Transport::uc: return profile.has_uc;
    case Transport::ud: return profile.has_ud;
    case Transport::xrc_send:
    case Transport::xrc_recv: return has_xrc(profile);
    case Transport::dci:
    case Transport::dct: return has_mlx5_driver(profile);
    case Transport::srd: return has_srd(profile);
  }
  return false;
}

inline Refusal lacks(const Profile& profile, std::string_view feature) {
  return {EOPNOTSUPP, fmt::format("{} has no {}", profile.name, feature)};
}

inline Refusal admit_cq(const Profile& profile, int entries) {
  if (entries < 1) return {EINVAL, "a CQ needs at least one entry"};
  return over_limit(profile, "CQ entries", static_cast<std::uint64_t>(entries), profile.max_cqe);
}

inline Refusal admit_srq(const Profile& profile, const ibv_srq_attr& attr) {
  if (profile.max_srq == 0) return lacks(profile, "shared receive queues");
  if (attr.max_wr == 0 && !profile.takes_empty_srq)
    return {EINVAL, "an SRQ needs at least one entry"};
  if (auto no = over_limit(profile, "SRQ entries", attr.max_wr, profile.max_srq_wr)) return no;
  return over_limit(profile, "SGEs an SRQ entry", attr.max_sge, profile.max_srq_sge);
}

/// A QP on an SRQ has no receive queue, whatever was asked.
inline QpShape shape_of(const ibv_qp_init_attr& attr, SendOps send_ops = {},
                        std::optional<Transport> of_driver = {}) {
  QpShape shape{attr.qp_type, attr.cap, false, send_ops, of_driver};
  const TransportTraits& traits = traits_of(shape.transport());
  if (!traits.requests) return {attr.qp_type, {}, false, {}, of_driver};
  shape.has_receive_queue = attr.srq == nullptr && traits.responds;
  if (!shape.has_receive_queue) shape.cap.max_recv_wr = shape.cap.max_recv_sge = 0;
  return shape;
}

inline SendOps send_ops_of(const ibv_qp_init_attr_ex& attr) {
  return (attr.comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0 ? SendOps{attr.send_ops_flags}
                                                                 : std::nullopt;
}

/// A profile's limits are for a plain QP. On mlx5, data gets what a smaller header leaves.
inline std::uint32_t most_inline(const Profile& profile, const QpShape& shape) {
  const bool datagram = traits_of(shape.transport()).datagram;
  const std::uint32_t plain = datagram ? profile.max_inline_ud : profile.max_inline;
  if (profile.layout != QueueLayout::mlx5 || plain == 0) return plain;
  const std::uint32_t room = plain + mlx5_send_header(datagram ? Transport::ud : Transport::rc, {});
  return room - std::min(room, mlx5_send_header(shape.transport(), shape.send_ops));
}

/// irdma advertises the depth that fits with its largest WQEs, and limits only the rings' sizes.
/// A profile file that gives another depth is held to it.
inline std::uint32_t deepest_queue(const Profile& profile) {
  const bool from_ring_size =
      (profile.layout == QueueLayout::irdma_gen1 && profile.max_qp_wr == 895) ||
      (profile.layout == QueueLayout::irdma_gen2 && profile.max_qp_wr == 4063);
  return from_ring_size ? 32768 : profile.max_qp_wr.value;
}

inline Refusal admit_capacity(const Profile& profile, const QpShape& shape) {
  const ibv_qp_cap& cap = shape.cap;
  if (auto no = over_limit(profile, "send SGEs", cap.max_send_sge, profile.max_sge)) return no;
  if (auto no = over_limit(profile, "receive SGEs", cap.max_recv_sge, profile.max_sge)) return no;
  // rdmavt grants no inline data, but does not mind being asked.
  if (profile.layout != QueueLayout::rdmavt) {
    const std::uint32_t limit = most_inline(profile, shape);
    if (auto no = over_limit(profile, "inline bytes", cap.max_inline_data, limit)) return no;
  } else if (shape.has_receive_queue &&
             (cap.max_send_wr | cap.max_recv_wr | cap.max_send_sge | cap.max_recv_sge) == 0) {
    return {EINVAL, "the QP has no capacity of any kind"};
  }
  const std::uint32_t deepest = deepest_queue(profile);
  if (auto no = over_limit(profile, "queued sends", cap.max_send_wr, deepest)) return no;
  if (auto no = over_limit(profile, "queued receives", cap.max_recv_wr, deepest)) return no;
  const QpSize size = lay_out_qp(profile.layout, shape);
  if (auto no =
          over_limit(profile, "blocks in a send queue", size.send_blocks, size.most_send_blocks))
    return no;
  return over_limit(profile, "blocks in a receive queue", size.receive_blocks,
                    size.most_receive_blocks);
}

/// For a number that is no type at all.
inline Refusal admit_qp_type(const Profile& profile, ibv_qp_type type) {
  if ((type >= IBV_QPT_RC && type <= IBV_QPT_UD) || type == IBV_QPT_DRIVER ||
      (type >= IBV_QPT_RAW_PACKET && type <= IBV_QPT_XRC_RECV))
    return {};
  return {is_irdma(profile.layout) ? EOPNOTSUPP : EINVAL,
          fmt::format("there is no QP type {}", static_cast<unsigned>(type))};
}

inline Refusal admit_qp(const Profile& profile, const QpShape& shape) {
  const Transport transport = shape.transport();
  if (shape.type == IBV_QPT_RAW_PACKET)
    return {EOPNOTSUPP, "RAW_PACKET queue pairs are not simulated"};
  if (shape.type == IBV_QPT_DRIVER && !shape.of_driver)
    return {EOPNOTSUPP, "only mlx5dv and efadv make DRIVER queue pairs"};
  if (auto no = admit_qp_type(profile, shape.type)) return no;
  // irdma's provider refuses UC first, then checks capacities; only its kernel half refuses UD.
  const bool has_it = has_transport(profile, transport);
  if (Refusal no =
          has_it || transport == Transport::ud ? admit_capacity(profile, shape) : Refusal{})
    return no;
  return has_it ? Refusal{}
                : lacks(profile, fmt::format("{} queue pairs", traits_of(transport).name));
}

}  // namespace verbsim::detail
