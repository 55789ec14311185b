#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <verbsim/core/units.hpp>
#include <verbsim/profile/detail/queue_layout.hpp>
#include <verbsim/profile/detail/srd_status.hpp>
#include <verbsim/profile/profile.hpp>

// Timers, codes and quirks that follow from a profile and a QP's attributes.
namespace verbsim::detail {

constexpr std::uint32_t mtu_bytes(ibv_mtu mtu) { return 128U << static_cast<unsigned>(mtu); }
constexpr ibv_mtu mtu_of(std::uint32_t bytes) {
  return static_cast<ibv_mtu>(std::bit_width(std::clamp(bytes, 256U, 4096U) / 256));
}

constexpr Duration ack_timeout(const Profile& profile, std::uint8_t code) {
  if (code == 0) return forever;
  const std::uint32_t exponent = std::max<std::uint32_t>(code, profile.ack_timeout_floor);
  return Duration{std::int64_t{4096} << exponent} * profile.ack_timeout_factor.value;
}

/// A timer that runs slow is a coarse one, whose first tick comes early. The second wait makes up
/// for that here, so that the whole budget is as measured.
constexpr Duration wait_for_ack(const Profile& profile, const ibv_qp_attr& attr,
                                std::uint32_t failed_tries) {
  const Duration usual = ack_timeout(profile, attr.timeout);
  if (profile.ack_timeout_factor == 1 || failed_tries > 1 || attr.retry_cnt < 2 || usual == forever)
    return usual;
  return failed_tries == 0 ? usual - usual / 8 : usual + usual / 8;
}

/// How many fruitless tries end a request.
constexpr std::uint64_t tries_allowed(const Profile& profile, std::uint8_t retry_count) {
  if (retry_count == 7 && profile.retry_7_is_forever) return unlimited;
  return profile.retries_include_first_try ? std::max<std::uint64_t>(retry_count, 1)
                                           : retry_count + 1U;
}

/// From a request's first packet to RETRY_EXC_ERR, if nothing ever answers.
constexpr Duration retry_budget(const Profile& profile, std::uint8_t timeout,
                                std::uint8_t retry_count) {
  const std::uint64_t tries = tries_allowed(profile, retry_count);
  if (timeout == 0 || tries == unlimited) return forever;
  return ack_timeout(profile, timeout) * static_cast<int>(tries);
}

/// Code 0 is the longest delay, not the shortest.
constexpr Duration rnr_delay(std::uint8_t code) {
  constexpr std::array tens_of_us{65536, 1,    2,    3,     4,     6,     8,     12,
                                  16,    24,   32,   48,    64,    96,    128,   192,
                                  256,   384,  512,  768,   1024,  1536,  2048,  3072,
                                  4096,  6144, 8192, 12288, 16384, 24576, 32768, 49152};
  return std::chrono::microseconds{10 * tens_of_us.at(code % 32)};
}

// Mellanox's codes for two errors whose status has other causes too.
inline constexpr std::uint32_t malformed_wqe = 0x68;
inline constexpr std::uint32_t aborted_dc_receive = 0x99;

/// The codes that Mellanox adapters have shown in the field; 0 where none is known.
constexpr std::uint32_t vendor_code(const Profile& profile, ibv_wc_status status,
                                    bool first_error) {
  if (profile.layout == QueueLayout::efa) return static_cast<std::uint32_t>(srd_status_for(status));
  if (!profile.has_mellanox_vendor_codes) return 0;
  switch (status) {
    case IBV_WC_LOC_LEN_ERR: return 0x69;
    case IBV_WC_LOC_PROT_ERR: return 0x51;
    case IBV_WC_WR_FLUSH_ERR: return first_error ? 0xf5 : 0xf9;
    case IBV_WC_MW_BIND_ERR: return 0x78;
    case IBV_WC_REM_INV_REQ_ERR: return 0x8a;
    case IBV_WC_REM_ACCESS_ERR: return 0x88;
    case IBV_WC_REM_OP_ERR: return 0x89;
    case IBV_WC_RETRY_EXC_ERR: return 0x81;
    case IBV_WC_RNR_RETRY_EXC_ERR: return 0x87;
    default: return 0;
  }
}

/// Where a CQ survives its overrun, only the QP whose receive was lost fails, and with no event.
constexpr bool lost_receive_fails_its_qp(const Profile& profile) {
  return profile.survives_cq_overrun;
}

/// Software drivers, whose `ibv_post_send` and `ibv_req_notify_cq` are system calls.
constexpr bool lacks_kernel_bypass(const Profile& profile) {
  return profile.layout == QueueLayout::rxe || profile.layout == QueueLayout::rdmavt;
}

/// On mlx5 only an access finds out that a window overruns its region.
constexpr bool checks_range_when_binding(const Profile& profile) {
  return profile.layout != QueueLayout::mlx5;
}

/// How many reads and atomics a responder can have in hand. Soft-RoCE overwrites the oldest, and
/// qib has room for its most in every QP.
constexpr std::uint32_t responder_resources(const Profile& profile, const ibv_qp_attr& attr) {
  if (profile.layout == QueueLayout::rxe) return UINT32_MAX;
  return profile.layout == QueueLayout::rdmavt ? profile.max_inbound_reads.value
                                               : attr.max_dest_rd_atomic;
}

/// qib keeps the receive for the next datagram.
constexpr bool drops_long_datagrams(const Profile& profile) {
  return profile.layout == QueueLayout::rdmavt;
}

/// A class J error of IBA 9.9.3, at which a Mellanox responder fails in silence.
constexpr bool answers_bad_invalidate(const Profile& profile) {
  return profile.acknowledges_bad_invalidate || !is_mellanox(profile.layout);
}

/// Whether a write with immediate that is denied takes a receive, and fails it (IBA 11.6.2).
constexpr bool denied_write_fails_receive(const Profile& profile) {
  return profile.layout != QueueLayout::rdmavt;
}

/// rdmavt reads the buffer by its key all the same.
constexpr bool ignores_inline_flag(const Profile& profile) {
  return profile.layout == QueueLayout::rdmavt;
}

/// mlx5 writes 8 for an atomic's length, whatever the SGE says.
constexpr bool fixes_atomic_length(const Profile& profile) {
  return profile.layout == QueueLayout::mlx5;
}

constexpr bool reports_pkey_index(const Profile& profile) { return !is_irdma(profile.layout); }

// These four are EFA's. libfabric relies on the first two.

constexpr bool reports_reads_as_sends(const Profile& profile) {
  return profile.layout == QueueLayout::efa;
}

constexpr bool gives_opcode_with_errors(const Profile& profile) {
  return profile.layout == QueueLayout::efa;
}

constexpr bool refuses_posts_in_error(const Profile& profile) {
  return profile.layout == QueueLayout::efa;
}

constexpr unsigned refused_access(const Profile& profile) {
  constexpr unsigned taken = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
                             IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_OPTIONAL_RANGE;
  return profile.layout == QueueLayout::efa ? ~taken : 0;
}

}  // namespace verbsim::detail
