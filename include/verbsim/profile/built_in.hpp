#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <verbsim/profile/detail/parameters.hpp>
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
  p.max_mtu = {4096, reported};
  p.atomics = {IBV_ATOMIC_HCA, reported};
  p.max_region = {~std::uint64_t{0}, reported};
  p.max_pkeys = p.pkey_table_length = {128, reported};
  p.virtual_lanes = {4, assumed};
  p.subnet_timeout = {18, assumed};
  p.has_rereg = p.has_cq_resize = p.has_sqe = p.has_extended_polling = {true, driver};
  p.rounds_read_depths = p.checks_pkey_index = p.invalidates_on_uc = {true, driver};
  p.checks_opcode_when_posting = {false, driver};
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
  p.board = "MT_1090120019";
  p.part_id = {4099, reported};
  p.hardware_version = {1, reported};
  p.port_count = {2, reported};
  p.capabilities = {0x057e9c76, reported};
  p.page_sizes = {0xfffffe00, reported};
  p.max_total_reads = {6290304, reported};
  p.max_groups = {131072, reported};
  p.max_group_members = {244, reported};
  p.max_total_group_members = {31981568, reported};
  p.ack_delay = {15, reported};
  p.port_capabilities = {0x0251486a, reported};
  p.virtual_lanes.basis = reported;
  p.core_clock_khz = {427000, reported};
  p.timestamp_mask = {0xffff'ffff'ffff, driver};
  p.has_sqd = p.keeps_early_sends = {true, driver};
  p.has_extended_posting = p.refuses_early_sends = p.refuses_early_receives = {false, driver};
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
  p.board = "MT_0000000008";
  p.part_id = {4119, reported};
  p.capabilities = {0xe5721c36, reported};
  p.page_sizes.basis = reported;
  p.max_total_reads = {4194304, reported};
  p.has_extended_posting = p.refuses_early_sends = p.refuses_early_receives = {true, driver};
  p.has_sqd = {false, driver};
  p.has_parent_domains = p.takes_empty_srq = {true, driver};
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
  p.max_pkeys.basis = p.pkey_table_length.basis = p.max_mtu.basis = assumed;
  p.max_mw = {16777216, assumed};
  p.max_groups = {2097152, assumed};
  p.max_group_members = {240, assumed};
  p.max_total_group_members = {503316480, assumed};
  p.ack_delay = {16, assumed};
  p.odp = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT, assumed};
  constexpr unsigned paged = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                             IBV_ODP_SUPPORT_SRQ_RECV;
  p.odp_rc = {paged | IBV_ODP_SUPPORT_RECV, assumed};
  p.odp_ud = {IBV_ODP_SUPPORT_SEND, assumed};
  p.odp_xrc = {paged, assumed};
  p.timestamp_mask = {0x7fff'ffff'ffff'ffff, assumed};
  p.core_clock_khz = {1000000, assumed};
  p.completion_vectors = {63, assumed};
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
  p.board = "HPE0000000051";
  p.part_id = {4123, Basis::reported};
  p.capabilities = {0xe17e1c36, Basis::reported};
  p.active_speed = {64, Basis::assumed};
  return p;
}

/// ConnectX-6 Dx.
consteval Profile connectx_6_roce() {
  using enum Basis;
  Profile p = connectx_5();
  p.name = "connectx-6-roce";
  p.firmware = "22.36.1010";
  p.network = Network::roce;
  p.board = "MT_0000000359";
  p.part_id = {4125, reported};
  p.capabilities = {0x3000'0055'ed72'1c36, reported};
  p.max_total_reads = {2097152, reported};
  p.port_capabilities = {0x04010000, reported};
  p.virtual_lanes = p.subnet_timeout = {0, reported};
  p.pkey_table_length = {1, reported};
  p.has_roce_v1 = {true, reported};
  p.max_qp = {131072, reported};
  p.max_pd = {8388608, reported};
  p.gid_table_length = {255, reported};
  p.active_width = {16, reported};
  p.active_speed = {64, reported};
  p.max_ah.basis = p.max_srq_sge.basis = p.max_message.basis = p.active_mtu.basis = reported;
  for (Profile::Count* parameter :
       {&p.max_srq, &p.max_srq_wr, &p.max_pkeys, &p.max_mtu, &p.max_mw, &p.max_groups,
        &p.max_group_members, &p.max_total_group_members, &p.ack_delay, &p.odp_rc, &p.odp_uc,
        &p.odp_ud, &p.odp_xrc, &p.completion_vectors}) {
    parameter->basis = reported;
  }
  p.odp.basis = p.timestamp_mask.basis = p.core_clock_khz.basis = reported;
  p.ack_timeout_floor.basis = p.ack_timeout_factor.basis = reported;
  p.retries_include_first_try.basis = reported;
  return p;
}

/// Only the part numbers and link rates are its own. The rest is taken from ConnectX-6.
consteval Profile as_connectx_7(Profile p, std::string_view name) {
  using enum Basis;
  each_parameter(p, [](const ParameterKey& /*key*/, auto& parameter) {
    if (parameter.basis == reported) parameter.basis = assumed;
  });
  p.name = name;
  p.firmware = "28.39.1002";
  p.board = "MT_0000000838";
  p.vendor_id.basis = driver;
  p.part_id = {4129, driver};
  p.active_width = {2, assumed};
  p.active_speed = {128, assumed};
  return p;
}

consteval Profile irdma() {
  using enum Basis;
  Profile p{};
  p.device_name = "irdma0";
  p.vendor_id = {0x8086, reported};
  p.atomics = {IBV_ATOMIC_NONE, driver};
  p.max_region = {0x2000'0000'0000, driver};
  p.max_srq = p.virtual_lanes = {0, driver};
  p.max_message = {0x7fffffff, driver};
  p.max_mtu = {4096, reported};
  p.active_mtu = {1024, reported};
  p.ethernet_lid = {1, reported};
  p.has_uc = p.has_rereg = p.has_extended_posting = {false, driver};
  p.refuses_early_sends = p.refuses_early_receives = {false, driver};
  p.keeps_early_sends = p.checks_opcode_when_posting = {true, driver};
  p.reports_ip_version_in_sl = {false, driver};
  // The driver takes SQD, but closes or flushes the QP, which is not simulated.
  p.has_sqd = p.has_sqe = {false, assumed};
  return p;
}

consteval Profile x722() {
  using enum Basis;
  Profile p = irdma();
  p.name = "x722";
  p.firmware = "0.2";
  p.network = Network::iwarp;
  p.layout = QueueLayout::irdma_gen1;
  p.part_id = {14290, reported};
  p.capabilities = {0x220000, driver};
  p.page_sizes = {0x201000, driver};
  p.max_qp_wr = {895, driver};
  p.max_sge = {3, driver};
  p.max_sge_rd = {1, driver};
  p.max_inline = p.max_inline_ud = {48, driver};
  p.max_cqe = {1048574, driver};
  p.max_pd = {32768, driver};
  p.max_mw = p.max_mr;
  p.max_inbound_reads = {63, driver};
  p.max_outbound_reads = {127, driver};
  p.max_pkeys = p.pkey_table_length = {0, driver};
  p.port_capabilities = {0x50000, driver};
  p.gid_table_length = {1, driver};
  p.active_width = {1, assumed};
  p.active_speed = {8, assumed};
  p.has_ud = p.has_cq_resize = p.has_extended_polling = p.checks_pkey_index = {false, driver};
  return p;
}

/// In RoCE v2 mode.
consteval Profile e810() {
  using enum Basis;
  Profile p = irdma();
  p.name = "e810";
  p.firmware = "1.54";
  p.network = Network::roce;
  p.layout = QueueLayout::irdma_gen2;
  p.part_id = {5522, reported};
  p.hardware_version = {2, reported};
  p.capabilities = {0x229000, reported};
  p.page_sizes = {0x40201000, reported};
  p.max_qp = {65533, reported};
  p.max_qp_wr = {4063, reported};
  p.max_sge = p.max_sge_rd = {13, reported};
  p.max_inline = p.max_inline_ud = {101, driver};
  p.max_cq = {131069, reported};
  p.max_cqe = {1048574, reported};
  p.max_mr = p.max_mw = {2097150, reported};
  p.max_pd = {262141, reported};
  p.max_ah = {131072, reported};
  p.max_inbound_reads = {127, reported};
  p.max_outbound_reads = {255, reported};
  p.max_groups = {65536, reported};
  p.max_group_members = {8, reported};
  p.max_total_group_members = {524288, reported};
  p.max_pkeys = p.pkey_table_length = {1, reported};
  p.timestamp_mask = {0x1ffff, reported};
  p.completion_vectors = {48, reported};
  p.port_capabilities = {0x04050000, reported};
  p.gid_table_length = {32, reported};
  p.active_width.basis = p.active_speed.basis = reported;
  p.has_ud = p.has_cq_resize = p.has_extended_polling = p.checks_pkey_index = {true, driver};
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
  p.board = "InfiniPath_QLE7340";
  p.part_id = {29474, reported};
  p.hardware_version = {2, reported};
  p.capabilities = {0x3d06, driver};
  p.atomics = {IBV_ATOMIC_GLOB, driver};
  p.page_sizes = {4096, driver};
  p.max_groups = {16384, driver};
  p.max_group_members = {16, driver};
  p.max_total_group_members = {262144, driver};
  p.max_pkeys = p.pkey_table_length = {4, driver};
  p.port_capabilities = {0x03600868, driver};
  p.subnet_timeout = {18, assumed};
  p.has_cq_resize = p.has_sqd = p.checks_opcode_when_posting =
      p.refuses_early_sends = {true, driver};
  p.has_rereg = p.has_extended_posting = p.has_extended_polling =
      p.refuses_early_receives = {false, driver};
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
  p.max_message = {1U << 31U, driver};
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
  p.capabilities = {0x01223c76, measured};
  p.atomics = {IBV_ATOMIC_HCA, measured};
  p.max_region.basis = p.max_mtu.basis = p.pkey_table_length.basis = measured;
  p.page_sizes = {0xfffff000, measured};
  p.max_mw = {524287, measured};
  p.max_total_reads = {258048, measured};
  p.max_groups = {8192, measured};
  p.max_group_members = {56, measured};
  p.max_total_group_members = {458752, measured};
  p.max_pkeys = {64, measured};
  p.ack_delay = {15, measured};
  p.completion_vectors = {2, measured};
  p.has_uc = p.has_ud = p.has_cq_resize = p.has_sqd = p.has_extended_posting =
      p.has_extended_polling = {true, measured};
  p.has_roce_v1 = p.has_rereg = p.has_sqe = {false, measured};
  p.bad_invalidate = {IBV_WC_LOC_QP_OP_ERR, measured};
  p.bad_remote_invalidate = {IBV_WC_REM_INV_REQ_ERR, measured};
  p.bound_region_errno = {EINVAL, measured};
  for (Profile::Flag* flag :
       {&p.times_out_during_rnr, &p.stalls_with_no_read_depth, &p.rounds_read_depths,
        &p.refuses_early_sends, &p.keeps_early_sends, &p.refuses_early_receives,
        &p.drops_uc_message_after_broken_one, &p.fails_receive_with_senders_status,
        &p.arms_srq_at_creation, &p.reports_drain_unasked, &p.drains_without_retrying,
        &p.survives_cq_overrun, &p.flags_grh_on_every_receive, &p.binds_only_by_current_key,
        &p.acknowledges_bad_invalidate, &p.fence_stalls_retries, &p.flags_invalidation_as_checksum,
        &p.acknowledges_stale_psn, &p.windows_hold_their_qp}) {
    *flag = {true, measured};
  }
  for (Profile::Flag* flag :
       {&p.checks_inbound_reads, &p.checks_pkey_index, &p.reports_granted_depth,
        &p.resumes_sending_unasked, &p.checks_opcode_when_posting, &p.substitutes_own_qkey,
        &p.checks_srq_buffers_in_its_pd, &p.flushes_late_receives,
        &p.gives_rkey_without_remote_access, &p.checks_window_bounds, &p.checks_invalidating_qp,
        &p.names_early_request, &p.errors_are_solicited, &p.invalidates_on_uc}) {
    *flag = {false, measured};
  }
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

/// Amazon's Elastic Fabric Adapter, in the generation that has RDMA writes.
consteval Profile efa() {
  using enum Basis;
  Profile p{};
  p.name = "efa";
  p.device_name = "rdmap0s6";
  p.firmware = "0.0.0.0";
  p.network = Network::unspecified;
  p.layout = QueueLayout::efa;
  p.vendor_id = {0x1d0f, reported};
  p.part_id = p.hardware_version = {0xefa2, reported};
  p.max_mtu = p.active_mtu = {4096, reported};
  p.lmc = {1, reported};
  p.capabilities = {0, driver};
  p.atomics = {IBV_ATOMIC_NONE, driver};
  p.max_inbound_reads = p.max_outbound_reads = p.max_srq = p.port_capabilities = {0, driver};
  p.gid_table_length = p.pkey_table_length = p.max_pkeys = p.virtual_lanes = {1, driver};
  p.active_width.basis = p.active_speed.basis = driver;
  p.has_uc = p.has_rereg = p.has_cq_resize = p.reports_ip_version_in_sl = {false, driver};
  p.has_extended_posting = p.has_extended_polling = {true, driver};
  p.refuses_early_sends.basis = p.refuses_early_receives.basis = driver;
  p.frees_send_slots_on_poll.basis = p.bad_send_errno.basis = driver;
  // The device gives its limits to the driver, so they are in no source.
  p.max_qp = p.max_pd = {256, assumed};
  p.max_qp_wr = {4096, assumed};
  p.max_sge = {2, assumed};
  p.max_sge_rd = {1, assumed};
  p.max_inline = p.max_inline_ud = {32, assumed};
  p.max_cq = {512, assumed};
  p.max_cqe = {65536, assumed};
  p.max_mr = {262144, assumed};
  p.max_ah = {1024, assumed};
  p.max_message = {8928, assumed};
  p.completion_vectors = {32, assumed};
  p.has_sqd = p.has_sqe = p.raises_qp_events = p.substitutes_own_qkey = {false, assumed};
  return p;
}

/// Those that have RC come first.
inline constexpr std::array profile_table{connectx_3(),
                                          connectx_5(),
                                          connectx_6(),
                                          connectx_6_roce(),
                                          x722(),
                                          e810(),
                                          qle7340(),
                                          rxe(),
                                          as_connectx_7(connectx_6(), "connectx-7"),
                                          as_connectx_7(connectx_6_roce(), "connectx-7-roce"),
                                          efa()};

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

/// Those that have RC, so that a test may loop over them. That leaves out `profile_named("efa")`.
constexpr std::span<const Profile> built_in_profiles() {
  return std::span{detail::profile_table}.first(detail::profile_table.size() - 1);
}

}  // namespace verbsim
