#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <verbsim/core/detail/pages.hpp>
#include <verbsim/core/detail/transports.hpp>
#include <verbsim/profile/profile.hpp>

// Each driver's arithmetic for the rings behind CQs, QPs and SRQs. Requests are already known to
// be within the advertised limits.
namespace verbsim::detail {

struct RingSize {
  std::uint32_t entries = 0;
  std::uint64_t pinned = 0;
};

/// The `send_ops_flags` of an extended QP.
using SendOps = std::optional<std::uint64_t>;

/// All that decides the size of a QP's rings.
struct QpShape {
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_cap cap{};
  bool has_receive_queue = true;
  SendOps send_ops{};
  std::optional<Transport> of_driver{};  // What the vendor's library makes of IBV_QPT_DRIVER.

  [[nodiscard]] constexpr Transport transport() const {
    return of_driver.value_or(transport_of(type));
  }
};

struct QpSize {
  ibv_qp_cap granted{};
  std::uint64_t pinned = 0;
  std::uint64_t send_blocks = 0;  // The send ring, in the driver's units.
  std::uint64_t most_send_blocks = 0;
  std::uint64_t receive_blocks = 0;
  std::uint64_t most_receive_blocks = 0;
};

constexpr bool is_mellanox(QueueLayout layout) {
  return layout == QueueLayout::mlx5 || layout == QueueLayout::mlx4;
}

constexpr bool is_irdma(QueueLayout layout) {
  return layout == QueueLayout::irdma_gen1 || layout == QueueLayout::irdma_gen2;
}

constexpr std::uint32_t one_short_of_a_power(std::uint32_t entries) {
  return std::bit_ceil(entries + 1) - 1;
}

constexpr RingSize lay_out_cq(QueueLayout layout, std::uint32_t entries) {
  const std::uint32_t rounded = one_short_of_a_power(entries);
  switch (layout) {
    case QueueLayout::mlx5:
    case QueueLayout::mlx4: return {rounded, round_up((rounded + 1UL) * 64, page_size)};
    case QueueLayout::irdma_gen1:
    case QueueLayout::irdma_gen2: {
      const std::uint64_t slots = (entries + 1UL) * (layout == QueueLayout::irdma_gen2 ? 2 : 1);
      return {entries, round_up(std::max(slots, 4UL) * 32, page_size) + page_size};
    }
    case QueueLayout::rxe: return {rounded, 0};
    case QueueLayout::efa: return {std::bit_ceil(entries), 0};
    case QueueLayout::rdmavt: break;
  }
  return {entries, 0};
}

/// Mellanox's WQE has a link to the next, and then the SGEs.
constexpr std::uint32_t srq_wqe_size(std::uint32_t sges) {
  return std::bit_ceil(std::max(32U, 16 + 16 * sges));
}

constexpr std::uint32_t granted_srq_sges(QueueLayout layout, std::uint32_t asked) {
  return layout == QueueLayout::mlx5 ? srq_wqe_size(asked) / 16 - 1 : std::max(asked, 1U);
}

constexpr RingSize lay_out_srq(const Profile& profile, const ibv_srq_attr& attr) {
  const std::uint64_t descriptor = srq_wqe_size(attr.max_sge);
  const std::uint32_t rounded = one_short_of_a_power(attr.max_wr);
  switch (profile.layout) {
    case QueueLayout::mlx5: {
      // The ring is doubled for a wait list, unless that would pass the device's limit.
      const std::uint32_t doubled = 2 * attr.max_wr + 1;
      const std::uint32_t slots = doubled > profile.max_srq_wr ? attr.max_wr + 1 : doubled;
      return {rounded, round_up(std::bit_ceil(slots) * descriptor, page_size)};
    }
    case QueueLayout::mlx4: return {rounded, round_up((rounded + 1) * descriptor, page_size)};
    case QueueLayout::rxe: return {rounded, 0};
    default: return {attr.max_wr, 0};
  }
}

/// Rounds the receive queue in `cap` as mlx4 and mlx5 do, and returns its bytes.
constexpr std::uint64_t lay_out_mellanox_receives(ibv_qp_cap& cap, std::uint32_t least_bytes) {
  if (cap.max_recv_wr == 0) return cap.max_recv_sge = 0;
  cap.max_recv_sge = std::bit_ceil(std::max(cap.max_recv_sge, 1U));
  const std::uint32_t wqe = cap.max_recv_sge * 16;
  cap.max_recv_wr = std::max(std::bit_ceil(cap.max_recv_wr), least_bytes / wqe);
  return std::uint64_t{cap.max_recv_wr} * wqe;
}

/// The bytes before a WQE's data, for the largest operation that the QP may post.
constexpr std::uint32_t mlx5_send_header(Transport transport, SendOps send_ops) {
  const std::uint64_t ops =
      send_ops.value_or(traits_of(transport).datagram ? 0 : ~std::uint64_t{0});
  const auto has = [ops](std::uint64_t wanted) { return (ops & wanted) != 0; };
  std::uint32_t header = 16;
  if (has(IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
          IBV_QP_EX_WITH_RDMA_READ))
    header = 32;
  if (has(IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD)) header = 48;
  if (has(IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_LOCAL_INV)) header = 192;
  if (!traits_of(transport).connected) return header + 48;
  return transport == Transport::xrc_send ? header + 16 : header;
}

constexpr QpSize lay_out_mlx5_qp(const QpShape& shape) {
  ibv_qp_cap cap = shape.cap;
  const std::uint64_t header = mlx5_send_header(shape.transport(), shape.send_ops);
  const std::uint64_t inlined =
      cap.max_inline_data == 0 ? 0 : round_up(cap.max_inline_data + 4, 16);
  const std::uint64_t descriptor =
      round_up(header + std::max(16UL * cap.max_send_sge, inlined), 64);
  const std::uint64_t sends =
      cap.max_send_wr == 0 ? 0 : std::bit_ceil(cap.max_send_wr * descriptor);
  cap.max_send_wr = static_cast<std::uint32_t>(sends / descriptor);
  if (sends != 0 && descriptor > header)
    cap.max_inline_data = static_cast<std::uint32_t>(descriptor - header - 4);
  const std::uint64_t receives = lay_out_mellanox_receives(cap, 64);
  return {cap, round_up(sends + receives, page_size), sends / 64, 32768};
}

constexpr QpSize lay_out_mlx4_qp(const QpShape& shape) {
  ibv_qp_cap cap = shape.cap;
  if (!traits_of(shape.transport()).requests) return {};
  const std::uint32_t header = traits_of(shape.transport()).datagram ? 64 : 32;
  // Inline data is cut at each 64-byte boundary, and each piece has a 4-byte header.
  const std::uint32_t pieces = (cap.max_inline_data + header % 64 + 59) / 60;
  const std::uint32_t data = std::max(16 * cap.max_send_sge, cap.max_inline_data + 4 * pieces);
  const std::uint32_t descriptor = std::bit_ceil(std::max(64U, header + data));
  const std::uint32_t room = descriptor - header;
  cap.max_send_sge = room / 16;
  cap.max_inline_data = room - 4 * ((room + 63) / 64);
  // 2 KiB of the ring stays unused, as the adapter reads ahead.
  const std::uint64_t spare = 2048 / descriptor + 1;
  const std::uint64_t slots = std::bit_ceil(cap.max_send_wr + spare);
  cap.max_send_wr = static_cast<std::uint32_t>(slots - spare);
  if (shape.has_receive_queue) cap.max_recv_wr = std::max(cap.max_recv_wr, 1U);
  const std::uint64_t receives = lay_out_mellanox_receives(cap, 0);
  return {cap, round_up(slots * descriptor + receives, page_size)};
}

/// How many of 32 bytes a request takes on the second generation.
constexpr std::uint32_t irdma_quanta(std::uint32_t sges, std::uint32_t inlined) {
  if (sges <= 1 && inlined <= 8) return 1;
  if (sges <= 3 && inlined <= 39) return 2;
  return sges <= 7 ? 4 : 8;
}

constexpr QpSize lay_out_irdma_qp(bool first_generation, ibv_qp_cap cap) {
  constexpr std::uint32_t reserved_quanta = 258;
  const std::uint32_t early_send = cap.max_send_sge > 1 || cap.max_inline_data > 16 ? 2 : 1;
  // Immediate data takes the place of an SGE.
  const std::uint32_t per_send =
      first_generation ? early_send : irdma_quanta(cap.max_send_sge + 1, cap.max_inline_data);
  const std::uint32_t per_receive = first_generation ? 4 : irdma_quanta(cap.max_recv_sge, 0);
  const std::uint32_t sends = std::bit_ceil(cap.max_send_wr * per_send + reserved_quanta);
  const std::uint32_t receives =
      std::max(8 * per_receive, std::bit_ceil(cap.max_recv_wr * per_receive + 1));
  cap.max_send_wr = (sends - reserved_quanta) / per_send;
  cap.max_recv_wr = (receives - 1) / per_receive;
  return {cap,
          round_up(sends * 32UL, page_size) + round_up(receives * 32UL, page_size) + page_size,
          sends,
          first_generation ? 2048U : 32768U,
          receives,
          first_generation ? 16384U : 32768U};
}

constexpr QpSize lay_out_qp(QueueLayout layout, const QpShape& shape) {
  ibv_qp_cap cap = shape.cap;
  switch (layout) {
    case QueueLayout::mlx5: return lay_out_mlx5_qp(shape);
    case QueueLayout::mlx4: return lay_out_mlx4_qp(shape);
    case QueueLayout::irdma_gen1: return lay_out_irdma_qp(true, cap);
    case QueueLayout::irdma_gen2: return lay_out_irdma_qp(false, cap);
    case QueueLayout::rdmavt: cap.max_inline_data = 0; break;
    case QueueLayout::efa: {
      const std::uint32_t sges = std::max(cap.max_recv_sge, 1U);
      cap.max_send_wr = std::bit_ceil(std::max(cap.max_send_wr, 32U));
      cap.max_recv_wr = std::bit_ceil(cap.max_recv_wr * sges) / sges;
      break;
    }
    case QueueLayout::rxe:
      // SGEs and inline data share one field, so asking for either grants both.
      cap.max_inline_data = std::max(cap.max_inline_data, 16 * cap.max_send_sge);
      cap.max_send_sge = cap.max_inline_data / 16;
      cap.max_send_wr = one_short_of_a_power(cap.max_send_wr);
      cap.max_recv_wr = one_short_of_a_power(cap.max_recv_wr);
      break;
  }
  return {cap};
}

}  // namespace verbsim::detail
