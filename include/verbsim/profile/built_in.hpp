#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <verbsim/profile/profile.hpp>

namespace verbsim {
namespace detail {

consteval Profile mellanox() {
  using enum Basis;
  Profile p{};
  p.vendor_id = {0x02c9, reported};
  p.max_sge_rd = {30, reported};
  p.max_cqe = {4194303, reported};
  p.max_ah = {2147483647, reported};
  p.max_srq_sge = {31, reported};
  p.max_inbound_reads = {16, reported};
  p.max_message = {1U << 30U, reported};
  p.active_mtu = {4096, reported};
  p.has_atomics = {true, reported};
  p.short_receive_requester = {IBV_WC_REM_INV_REQ_ERR, reported};
  p.short_receive_responder = {IBV_WC_LOC_LEN_ERR, reported};
  p.bad_send_key = {IBV_WC_LOC_PROT_ERR, reported};
  p.bad_send_errno = {ENOMEM, driver};
  p.frees_send_slots_on_poll = {true, driver};
  p.purges_completions = {true, driver};
  p.has_mellanox_vendor_codes = {true, reported};
  p.notifies_of_missed_completions = {true, reported};
  return p;
}

consteval Profile connectx_3() {
  using enum Basis;
  Profile p = mellanox();
  p.name = "connectx-3";
  p.device_name = "mlx4_0";
  p.firmware = "2.42.5000";
  p.layout = QueueLayout::mlx4;
  p.part_id = {4099, reported};
  p.max_qp = {393144, reported};
  p.max_qp_wr = {16351, reported};
  p.max_sge = {32, reported};
  p.max_inline = {912, assumed};
  p.max_inline_ud = {884, assumed};
  p.max_cq = {65408, reported};
  p.max_mr = {524032, reported};
  p.max_pd = {32764, reported};
  p.max_srq = {65472, reported};
  p.max_srq_wr = {16383, reported};
  p.max_outbound_reads = {128, reported};
  p.gid_table_length = {128, reported};
  p.active_speed = {16, assumed};
  return p;
}

consteval Profile connectx_5() {
  using enum Basis;
  Profile p = mellanox();
  p.name = "connectx-5";
  p.device_name = "mlx5_0";
  p.firmware = "16.23.1020";
  p.part_id = {4119, reported};
  p.max_qp = {262144, reported};
  p.max_qp_wr = {32768, reported};
  p.max_sge = {30, reported};
  // What fits in a send descriptor of 1024 bytes.
  p.max_inline = {828, assumed};
  p.max_inline_ud = {956, assumed};
  p.max_cq = {16777216, reported};
  p.max_mr = {16777216, reported};
  p.max_pd = {16777216, reported};
  p.max_outbound_reads = {16, reported};
  // The public dumps of InfiniBand models stop short of these, which are ConnectX-6 Dx's.
  p.max_ah.basis = p.max_srq_sge.basis = p.max_message.basis = p.active_mtu.basis = assumed;
  p.max_srq = {8388608, assumed};
  p.max_srq_wr = {32767, assumed};
  // Timeouts were measured on ConnectX-6 over RoCE, and are taken to hold for the family.
  p.ack_timeout_floor = {16, assumed};
  p.ack_timeout_factor = {2, assumed};
  p.retries_include_first_try = {true, assumed};
  return p;
}

consteval Profile connectx_6() {
  Profile p = connectx_5();
  p.name = "connectx-6";
  p.firmware = "20.27.6202";
  p.part_id = {4123, Basis::reported};
  p.active_speed = {64, Basis::assumed};
  return p;
}

/// ConnectX-6 Dx. Its table also has a RoCE v1 twin of each GID, which is left out.
consteval Profile connectx_6_roce() {
  using enum Basis;
  Profile p = connectx_5();
  p.name = "connectx-6-roce";
  p.firmware = "22.36.1010";
  p.network = Network::roce;
  p.part_id = {4125, reported};
  p.max_qp = {131072, reported};
  p.max_pd = {8388608, reported};
  p.gid_table_length = {255, reported};
  p.active_width = {16, reported};
  p.active_speed = {64, reported};
  p.max_ah.basis = p.max_srq_sge.basis = p.max_message.basis = p.active_mtu.basis = reported;
  p.max_srq.basis = p.max_srq_wr.basis = reported;
  p.ack_timeout_floor.basis = p.ack_timeout_factor.basis = reported;
  p.retries_include_first_try.basis = reported;
  return p;
}

consteval Profile x722() {
  using enum Basis;
  Profile p{};
  p.name = "x722";
  p.device_name = "irdma0";
  p.firmware = "0.2";
  p.network = Network::iwarp;
  p.layout = QueueLayout::irdma;
  p.vendor_id = {0x8086, reported};
  p.part_id = {14290, reported};
  p.max_qp_wr = {895, driver};
  p.max_sge = {3, driver};
  p.max_sge_rd = {1, driver};
  p.max_inline = p.max_inline_ud = {48, driver};
  p.max_cqe = {1048575, driver};
  p.max_pd = {32768, driver};
  p.max_srq = {0, driver};
  p.max_inbound_reads = {63, driver};
  p.max_outbound_reads = {127, driver};
  p.max_message = {0x7fffffff, driver};
  p.active_mtu = {1024, reported};
  p.gid_table_length = {1, assumed};
  p.active_width = {1, assumed};
  p.active_speed = {8, assumed};
  p.has_uc = p.has_ud = {false, driver};
  p.has_atomics = {false, assumed};
  return p;
}

consteval Profile qle7340() {
  using enum Basis;
  Profile p{};
  p.name = "qle7340";
  p.device_name = "qib0";
  p.firmware = "0.0.0";
  p.layout = QueueLayout::rdmavt;
  p.vendor_id = {0x1175, reported};
  p.part_id = {29474, reported};
  p.max_qp = {16384, driver};
  p.max_qp_wr = {16383, driver};
  p.max_sge = p.max_sge_rd = {96, driver};
  p.max_inline = p.max_inline_ud = {0, driver};
  p.max_cq = {131071, driver};
  p.max_cqe = {196607, driver};
  p.max_pd = p.max_ah = {65535, driver};
  p.max_srq = {1024, driver};
  p.max_srq_wr = {131071, driver};
  p.max_srq_sge = {128, driver};
  p.max_inbound_reads = {16, driver};
  p.max_outbound_reads = {255, driver};
  p.max_message = {1U << 31U, assumed};
  p.active_mtu = {2048, reported};
  p.gid_table_length = {5, driver};
  p.active_speed = {4, assumed};
  p.short_receive_responder = {IBV_WC_LOC_QP_OP_ERR, driver};
  p.checks_keys_when_posting = {true, driver};
  p.frees_send_slots_on_poll = p.purges_completions = {false, assumed};
  return p;
}

/// Soft-RoCE as in Linux 6.1.
consteval Profile rxe() {
  using enum Basis;
  Profile p{};
  p.name = "rxe";
  p.device_name = "rxe0";
  p.firmware = "0.0.0";
  p.network = Network::roce;
  p.layout = QueueLayout::rxe;
  p.vendor_id = {0xffffff, measured};
  p.part_id = {0, measured};
  p.max_qp = {1048560, measured};
  p.max_qp_wr = p.max_cq = p.max_pd = p.max_srq_wr = {1048576, measured};
  p.max_sge = p.max_sge_rd = {32, measured};
  p.max_inline = {512, measured};
  p.max_inline_ud = {512, driver};
  p.max_cqe = p.max_ah = {32767, measured};
  p.max_mr = {524287, measured};
  p.max_srq = {917503, measured};
  p.max_srq_sge = {27, measured};
  p.max_inbound_reads = p.max_outbound_reads = {128, measured};
  p.max_message = {0x800000, measured};
  p.active_mtu = p.gid_table_length = {1024, measured};
  p.has_uc = p.has_ud = p.has_atomics = {true, measured};
  p.ack_timeout_floor = {0, driver};
  p.ack_timeout_factor = {1, driver};
  p.retries_include_first_try = {false, driver};
  p.retry_7_is_forever = {true, measured};
  p.short_receive_requester = {IBV_WC_REM_OP_ERR, measured};
  p.short_receive_responder = p.bad_send_key = p.bad_receive_key = {IBV_WC_LOC_QP_OP_ERR, measured};
  p.bad_send_errno = {EINVAL, measured};
  p.checks_keys_when_posting = {false, measured};
  p.checks_alignment_when_posting = {true, measured};
  p.checks_message_length = p.checks_send_mtu = p.raises_qp_events = {false, measured};
  p.flushes_receives_first = {true, measured};
  p.notifies_of_missed_completions = {false, measured};
  p.reports_ip_version_in_sl = {false, measured};
  p.active_width = p.active_speed = {1, measured};
  p.frees_send_slots_on_poll = p.purges_completions = {false, measured};
  return p;
}

inline constexpr std::array profile_table{
    connectx_3(), connectx_5(), connectx_6(), connectx_6_roce(), x722(), qle7340(), rxe()};

inline constexpr const Profile& default_profile = profile_table[1];

/// The profile of a real adapter, or null.
constexpr const Profile* identify(const ibv_device_attr& attr) {
  for (const Profile& profile : profile_table) {
    if (profile.vendor_id == attr.vendor_id && profile.part_id == attr.vendor_part_id) {
      return &profile;
    }
  }
  return nullptr;
}

}  // namespace detail

constexpr std::span<const Profile> built_in_profiles() { return detail::profile_table; }

}  // namespace verbsim
