#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <verbsim/core/detail/pages.hpp>
#include <verbsim/profile/profile.hpp>

// Each driver's arithmetic for the rings behind CQs, QPs and SRQs. Requests are already known to
// be within the advertised limits.
namespace verbsim::detail {

struct RingSize {
  std::uint32_t entries = 0;
  std::uint64_t pinned = 0;
};

struct QpSize {
  ibv_qp_cap granted{};
  std::uint64_t pinned = 0;
  std::uint64_t send_blocks = 0;  // The send ring, in the driver's units.
  std::uint64_t most_send_blocks = 0;
  std::uint64_t receive_blocks = 0;
  std::uint64_t most_receive_blocks = 0;
};

constexpr bool uses_doorbells(QueueLayout layout) {
  return layout == QueueLayout::mlx5 || layout == QueueLayout::mlx4;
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
    case QueueLayout::rdmavt: break;
  }
  return {entries, 0};
}

constexpr RingSize lay_out_srq(const Profile& profile, const ibv_srq_attr& attr) {
  const std::uint64_t descriptor = std::bit_ceil(std::max(32U, 16 + 16 * attr.max_sge));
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
constexpr std::uint64_t lay_out_mellanox_receives(ibv_qp_cap& cap) {
  if (cap.max_recv_wr == 0) return 0;
  cap.max_recv_wr = std::bit_ceil(cap.max_recv_wr);
  cap.max_recv_sge = std::bit_ceil(std::max(cap.max_recv_sge, 1U));
  return std::uint64_t{cap.max_recv_wr} * cap.max_recv_sge * 16;
}

constexpr QpSize lay_out_mlx5_qp(ibv_qp_type type, ibv_qp_cap cap) {
  const std::uint64_t connected = type == IBV_QPT_XRC_SEND ? 208 : 192;
  const std::uint64_t header = type == IBV_QPT_UD ? 64 : connected;
  const std::uint64_t inlined =
      cap.max_inline_data == 0 ? 0 : round_up(cap.max_inline_data + 4, 16);
  const std::uint64_t descriptor =
      round_up(header + std::max(16UL * cap.max_send_sge, inlined), 64);
  const std::uint64_t sends =
      cap.max_send_wr == 0 ? 0 : std::bit_ceil(cap.max_send_wr * descriptor);
  cap.max_send_wr = static_cast<std::uint32_t>(sends / descriptor);
  if (descriptor > header)
    cap.max_inline_data = static_cast<std::uint32_t>(descriptor - header - 4);
  const std::uint64_t receives = lay_out_mellanox_receives(cap);
  return {cap, round_up(sends + receives, page_size), sends / 64, 32768};
}

constexpr QpSize lay_out_mlx4_qp(ibv_qp_type type, ibv_qp_cap cap) {
  const std::uint64_t header = type == IBV_QPT_UD ? 64 : 32;
  // Inline data is cut at each 64-byte boundary, and each piece has a 4-byte header.
  const std::uint64_t inlined = cap.max_inline_data + (cap.max_inline_data + 59UL) / 60 * 4;
  const std::uint64_t descriptor =
      std::bit_ceil(std::max(64UL, header + std::max(16UL * cap.max_send_sge, inlined)));
  // 2 KiB of the ring stays unused, as the adapter reads ahead.
  const std::uint64_t spare = 2048 / descriptor + 1;
  const std::uint64_t slots = std::bit_ceil(cap.max_send_wr + spare);
  cap.max_send_wr = static_cast<std::uint32_t>(slots - spare);
  const std::uint64_t receives = lay_out_mellanox_receives(cap);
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

constexpr QpSize lay_out_qp(QueueLayout layout, ibv_qp_type type, ibv_qp_cap cap) {
  switch (layout) {
    case QueueLayout::mlx5: return lay_out_mlx5_qp(type, cap);
    case QueueLayout::mlx4: return lay_out_mlx4_qp(type, cap);
    case QueueLayout::irdma_gen1: return lay_out_irdma_qp(true, cap);
    case QueueLayout::irdma_gen2: return lay_out_irdma_qp(false, cap);
    case QueueLayout::rdmavt: cap.max_inline_data = 0; break;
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
