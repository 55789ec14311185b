#pragma once

#include <array>
#include <climits>
#include <cstdint>
#include <string_view>
#include <verbsim/profile/profile.hpp>

namespace verbsim::detail {

// Every parameter of a profile by name, for the code that reads and writes them all.

struct Bounds {
  std::uint64_t least = 0;
  std::uint64_t most = ~std::uint64_t{0};
  bool power_of_two = false;
};

struct ParameterKey {
  std::string_view name;
  std::string_view label{};  // In ibv_devinfo's output, if it is there, with `_` for spaces.
  Bounds bounds{};
  bool hexadecimal = false;
};

inline constexpr auto basis_names =
    std::to_array<std::string_view>({"assumed", "driver", "reported", "measured"});
inline constexpr auto network_names =
    std::to_array<std::string_view>({"infiniband", "roce", "iwarp", "unspecified"});
inline constexpr auto layout_names = std::to_array<std::string_view>(
    {"mlx5", "mlx4", "irdma-gen1", "irdma-gen2", "rdmavt", "rxe", "efa"});

/// `p` is a Profile, const or not. Profile files use these names, so none may ever change.
template <class AnyProfile, class Visit>
constexpr void each_parameter(AnyProfile& p, Visit visit) {
  constexpr bool hex = true;
  constexpr Bounds byte{0, 0xff};
  constexpr Bounds two_bytes{0, 0xffff};
  constexpr Bounds mtu{256, 4096, true};
  visit(ParameterKey{"vendor_id", "vendor_id", {}, hex}, p.vendor_id);
  visit(ParameterKey{"part_id", "vendor_part_id"}, p.part_id);
  visit(ParameterKey{"hardware_version", "hw_ver", {}, hex}, p.hardware_version);
  visit(ParameterKey{"port_count", "phys_port_cnt", {1, 10}}, p.port_count);
  visit(ParameterKey{"capabilities", "device_cap_flags", {}, hex}, p.capabilities);
  visit(ParameterKey{"atomics", "atomic_cap"}, p.atomics);
  visit(ParameterKey{"max_qp", "max_qp"}, p.max_qp);
  visit(ParameterKey{"max_qp_wr", "max_qp_wr", {1, 1U << 24U}}, p.max_qp_wr);
  visit(ParameterKey{"max_sge", "max_sge", {1, 4096}}, p.max_sge);
  visit(ParameterKey{"max_sge_rd", "max_sge_rd", {0, 4096}}, p.max_sge_rd);
  visit(ParameterKey{"max_inline", "", {0, 65536}}, p.max_inline);
  visit(ParameterKey{"max_inline_ud", "", {0, 65536}}, p.max_inline_ud);
  visit(ParameterKey{"max_cq", "max_cq"}, p.max_cq);
  visit(ParameterKey{"max_cqe", "max_cqe", {1, INT_MAX}}, p.max_cqe);
  visit(ParameterKey{"max_mr", "max_mr"}, p.max_mr);
  visit(ParameterKey{"max_mw", "max_mw"}, p.max_mw);
  visit(ParameterKey{"max_pd", "max_pd"}, p.max_pd);
  visit(ParameterKey{"max_ah", "max_ah"}, p.max_ah);
  visit(ParameterKey{"max_srq", "max_srq"}, p.max_srq);
  visit(ParameterKey{"max_srq_wr", "max_srq_wr", {0, 1U << 24U}}, p.max_srq_wr);
  visit(ParameterKey{"max_srq_sge", "max_srq_sge", {0, 4096}}, p.max_srq_sge);
  visit(ParameterKey{"max_inbound_reads", "max_qp_rd_atom"}, p.max_inbound_reads);
  visit(ParameterKey{"max_outbound_reads", "max_qp_init_rd_atom"}, p.max_outbound_reads);
  visit(ParameterKey{"max_groups", "max_mcast_grp"}, p.max_groups);
  visit(ParameterKey{"max_group_members", "max_mcast_qp_attach"}, p.max_group_members);
  visit(ParameterKey{"max_message", "max_msg_sz", {256, 1U << 31U}}, p.max_message);
  visit(ParameterKey{"max_region", "max_mr_size", {}, hex}, p.max_region);
  visit(ParameterKey{"completion_vectors", "num_comp_vectors", {1, 65536}}, p.completion_vectors);
  visit(ParameterKey{"max_mtu", "max_mtu", mtu}, p.max_mtu);
  visit(ParameterKey{"active_mtu", "active_mtu", mtu}, p.active_mtu);
  visit(ParameterKey{"gid_table_length", "gid_tbl_len", {1, 4096}}, p.gid_table_length);
  visit(ParameterKey{"pkey_table_length", "pkey_tbl_len", {0, 4096}}, p.pkey_table_length);
  visit(ParameterKey{"lmc", "port_lmc", {0, 7}}, p.lmc);
  visit(ParameterKey{"odp", "", {}, hex}, p.odp);
  visit(ParameterKey{"odp_rc", "", {}, hex}, p.odp_rc);
  visit(ParameterKey{"odp_uc", "", {}, hex}, p.odp_uc);
  visit(ParameterKey{"odp_ud", "", {}, hex}, p.odp_ud);
  visit(ParameterKey{"odp_xrc", "", {}, hex}, p.odp_xrc);
  visit(ParameterKey{"timestamp_mask", "completion_timestamp_mask", {}, hex}, p.timestamp_mask);
  visit(ParameterKey{"core_clock_khz", "hca_core_clock", {0, 100'000'000}}, p.core_clock_khz);
  visit(ParameterKey{"gpu_memory"}, p.gpu_memory);
  visit(ParameterKey{"max_srd_rdma", "", {0, 1U << 31U}}, p.max_srd_rdma);
  visit(ParameterKey{"page_sizes", "page_size_cap", {}, hex}, p.page_sizes);
  visit(ParameterKey{"max_total_reads", "max_res_rd_atom"}, p.max_total_reads);
  visit(ParameterKey{"max_total_group_members", "max_total_mcast_qp_attach"},
        p.max_total_group_members);
  visit(ParameterKey{"max_pkeys", "max_pkeys", two_bytes}, p.max_pkeys);
  visit(ParameterKey{"ack_delay", "local_ca_ack_delay", byte}, p.ack_delay);
  visit(ParameterKey{"port_capabilities", "port_cap_flags", {}, hex}, p.port_capabilities);
  visit(ParameterKey{"port_capabilities_2", "port_cap_flags2", two_bytes, hex},
        p.port_capabilities_2);
  visit(ParameterKey{"virtual_lanes", "max_vl_num", byte}, p.virtual_lanes);
  visit(ParameterKey{"subnet_timeout", "subnet_timeout", byte}, p.subnet_timeout);
  visit(ParameterKey{"ethernet_lid", "port_lid", two_bytes}, p.ethernet_lid);
  visit(ParameterKey{"active_width", "active_width", {1, 16, true}}, p.active_width);
  visit(ParameterKey{"active_speed", "active_speed", {1, 128, true}}, p.active_speed);
  visit(ParameterKey{"raw_packet_capabilities", "", {}, hex}, p.raw_packet_capabilities);
  visit(ParameterKey{"max_tso", "max_tso"}, p.max_tso);
  visit(ParameterKey{"max_rss_tables", "max_rwq_indirection_tables"}, p.max_rss_tables);
  visit(ParameterKey{"max_rss_table_size", "max_rwq_indirection_table_size"}, p.max_rss_table_size);
  visit(ParameterKey{"rss_hash_functions", "rx_hash_function", byte, hex}, p.rss_hash_functions);
  visit(ParameterKey{"rss_hash_fields", "rx_hash_fields_mask", {}, hex}, p.rss_hash_fields);
  visit(ParameterKey{"max_work_queues", "max_wq_type_rq"}, p.max_work_queues);
  visit(ParameterKey{"min_rate_limit", "qp_rate_limit_min"}, p.min_rate_limit);
  visit(ParameterKey{"max_rate_limit", "qp_rate_limit_max"}, p.max_rate_limit);
  visit(ParameterKey{"max_rendezvous_header", "max_rndv_hdr_size"}, p.max_rendezvous_header);
  visit(ParameterKey{"max_tags", "max_num_tags"}, p.max_tags);
  visit(ParameterKey{"max_tag_operations", "max_ops"}, p.max_tag_operations);
  visit(ParameterKey{"max_moderation_count", "max_cq_count", two_bytes}, p.max_moderation_count);
  visit(ParameterKey{"max_moderation_period", "max_cq_period", two_bytes}, p.max_moderation_period);
  visit(ParameterKey{"device_memory", "maximum_available_device_memory"}, p.device_memory);
  visit(ParameterKey{"has_uc"}, p.has_uc);
  visit(ParameterKey{"has_ud"}, p.has_ud);
  visit(ParameterKey{"has_roce_v1"}, p.has_roce_v1);
  visit(ParameterKey{"has_rereg"}, p.has_rereg);
  visit(ParameterKey{"has_cq_resize"}, p.has_cq_resize);
  visit(ParameterKey{"has_sqd"}, p.has_sqd);
  visit(ParameterKey{"has_sqe"}, p.has_sqe);
  visit(ParameterKey{"has_extended_posting"}, p.has_extended_posting);
  visit(ParameterKey{"has_extended_polling"}, p.has_extended_polling);
  visit(ParameterKey{"has_parent_domains"}, p.has_parent_domains);
  visit(ParameterKey{"has_mellanox_vendor_codes"}, p.has_mellanox_vendor_codes);
  visit(ParameterKey{"ack_timeout_floor", "", {0, 31}}, p.ack_timeout_floor);
  visit(ParameterKey{"ack_timeout_factor", "", {1, 16}}, p.ack_timeout_factor);
  visit(ParameterKey{"short_receive_requester"}, p.short_receive_requester);
  visit(ParameterKey{"short_receive_responder"}, p.short_receive_responder);
  visit(ParameterKey{"bad_send_key"}, p.bad_send_key);
  visit(ParameterKey{"bad_receive_key"}, p.bad_receive_key);
  visit(ParameterKey{"bad_invalidate"}, p.bad_invalidate);
  visit(ParameterKey{"bad_remote_invalidate"}, p.bad_remote_invalidate);
  visit(ParameterKey{"bad_send_errno"}, p.bad_send_errno);
  visit(ParameterKey{"bound_region_errno"}, p.bound_region_errno);
  visit(ParameterKey{"retries_include_first_try"}, p.retries_include_first_try);
  visit(ParameterKey{"retry_7_is_forever"}, p.retry_7_is_forever);
  visit(ParameterKey{"times_out_during_rnr"}, p.times_out_during_rnr);
  visit(ParameterKey{"stalls_with_no_read_depth"}, p.stalls_with_no_read_depth);
  visit(ParameterKey{"fence_stalls_retries"}, p.fence_stalls_retries);
  visit(ParameterKey{"acknowledges_stale_psn"}, p.acknowledges_stale_psn);
  visit(ParameterKey{"rounds_read_depths"}, p.rounds_read_depths);
  visit(ParameterKey{"checks_inbound_reads"}, p.checks_inbound_reads);
  visit(ParameterKey{"checks_pkey_index"}, p.checks_pkey_index);
  visit(ParameterKey{"reports_granted_depth"}, p.reports_granted_depth);
  visit(ParameterKey{"refuses_early_sends"}, p.refuses_early_sends);
  visit(ParameterKey{"keeps_early_sends"}, p.keeps_early_sends);
  visit(ParameterKey{"refuses_early_receives"}, p.refuses_early_receives);
  visit(ParameterKey{"names_early_request"}, p.names_early_request);
  visit(ParameterKey{"resumes_sending_unasked"}, p.resumes_sending_unasked);
  visit(ParameterKey{"checks_opcode_when_posting"}, p.checks_opcode_when_posting);
  visit(ParameterKey{"checks_keys_when_posting"}, p.checks_keys_when_posting);
  visit(ParameterKey{"checks_alignment_when_posting"}, p.checks_alignment_when_posting);
  visit(ParameterKey{"checks_message_length"}, p.checks_message_length);
  visit(ParameterKey{"checks_send_mtu"}, p.checks_send_mtu);
  visit(ParameterKey{"substitutes_own_qkey"}, p.substitutes_own_qkey);
  visit(ParameterKey{"drops_uc_message_after_broken_one"}, p.drops_uc_message_after_broken_one);
  visit(ParameterKey{"fails_receive_with_senders_status"}, p.fails_receive_with_senders_status);
  visit(ParameterKey{"checks_srq_buffers_in_its_pd"}, p.checks_srq_buffers_in_its_pd);
  visit(ParameterKey{"takes_empty_srq"}, p.takes_empty_srq);
  visit(ParameterKey{"arms_srq_at_creation"}, p.arms_srq_at_creation);
  visit(ParameterKey{"raises_qp_events"}, p.raises_qp_events);
  visit(ParameterKey{"reports_drain_unasked"}, p.reports_drain_unasked);
  visit(ParameterKey{"drains_without_retrying"}, p.drains_without_retrying);
  visit(ParameterKey{"flushes_receives_first"}, p.flushes_receives_first);
  visit(ParameterKey{"flushes_late_receives"}, p.flushes_late_receives);
  visit(ParameterKey{"frees_send_slots_on_poll"}, p.frees_send_slots_on_poll);
  visit(ParameterKey{"purges_completions"}, p.purges_completions);
  visit(ParameterKey{"notifies_of_missed_completions"}, p.notifies_of_missed_completions);
  visit(ParameterKey{"errors_are_solicited"}, p.errors_are_solicited);
  visit(ParameterKey{"survives_cq_overrun"}, p.survives_cq_overrun);
  visit(ParameterKey{"flags_grh_on_every_receive"}, p.flags_grh_on_every_receive);
  visit(ParameterKey{"flags_invalidation_as_checksum"}, p.flags_invalidation_as_checksum);
  visit(ParameterKey{"reports_ip_version_in_sl"}, p.reports_ip_version_in_sl);
  visit(ParameterKey{"gives_rkey_without_remote_access"}, p.gives_rkey_without_remote_access);
  visit(ParameterKey{"checks_window_bounds"}, p.checks_window_bounds);
  visit(ParameterKey{"binds_only_by_current_key"}, p.binds_only_by_current_key);
  visit(ParameterKey{"checks_invalidating_qp"}, p.checks_invalidating_qp);
  visit(ParameterKey{"invalidates_on_uc"}, p.invalidates_on_uc);
  visit(ParameterKey{"acknowledges_bad_invalidate"}, p.acknowledges_bad_invalidate);
  visit(ParameterKey{"windows_hold_their_qp"}, p.windows_hold_their_qp);
  visit(ParameterKey{"reorders_srd"}, p.reorders_srd);
}

}  // namespace verbsim::detail
