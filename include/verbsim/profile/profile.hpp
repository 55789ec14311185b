#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>

namespace verbsim {

/// What a parameter in a profile rests on.
enum class Basis : std::uint8_t {
  assumed,
  driver,    ///< Read from the source of the kernel driver or the rdma-core provider.
  reported,  ///< Measured by others: public ibv_devinfo output, bug reports and test suites.
  measured,  ///< Measured by this project, on Soft-RoCE.
};

template <class T>
struct Figure {
  T value{};
  Basis basis = Basis::assumed;

  constexpr operator T() const { return value; }  // NOLINT(*-explicit-*): reads as its value.
  bool operator==(const Figure&) const = default;
};

enum class Network : std::uint8_t { infiniband, roce, iwarp, unspecified };

/// The driver whose arithmetic rounds queues and decides what they pin.
enum class QueueLayout : std::uint8_t { mlx5, mlx4, irdma_gen1, irdma_gen2, rdmavt, rxe, efa };

/// How the adapter's host reaches GPU memory.
enum class GpuMemory : std::uint8_t {
  none,
  peer_memory,  ///< `ibv_reg_mr` takes it, through a module such as nvidia_peermem.
  dmabuf,       ///< `ibv_reg_dmabuf_mr` takes it.
};

/// What one adapter model allows, pins and reports. To vary one, copy it and assign parameters.
/// The defaults are the InfiniBand specification's behaviour with plausible limits, all assumed.
/// Releases may add members and reorder them.
struct Profile {
  using Count = Figure<std::uint32_t>;
  using Wide = Figure<std::uint64_t>;
  using Flag = Figure<bool>;
  using Status = Figure<ibv_wc_status>;

  /// These four only view their text, which must outlive every copy.
  std::string_view name;
  std::string_view device_name;
  std::string_view firmware;
  std::string_view board;
  Network network = Network::infiniband;
  QueueLayout layout = QueueLayout::mlx5;
  /// The start of each port's P_Key table, as a subnet manager would fill it.
  std::array<std::uint16_t, 16> partition_keys{0xffff};

  Count vendor_id{};
  Count part_id{};
  Count hardware_version{};
  Count port_count{1};
  /// ibv_device_cap_flags and their extension. They decide whether there is XRC, which memory
  /// windows there are, and whether an SRQ can be resized.
  Wide capabilities{IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID};
  Figure<ibv_atomic_cap> atomics{IBV_ATOMIC_HCA};

  Count max_qp{65536};
  Count max_qp_wr{16384};
  Count max_sge{16};
  Count max_sge_rd{16};
  Count max_inline{0};
  Count max_inline_ud{0};
  Count max_cq{65536};
  Count max_cqe{65535};
  Count max_mr{65536};
  Count max_mw{0};
  Count max_pd{65536};
  Count max_ah{65536};
  Count max_srq{0};
  Count max_srq_wr{0};
  Count max_srq_sge{0};
  Count max_inbound_reads{16};
  Count max_outbound_reads{16};
  Count max_groups{0};
  Count max_group_members{0};
  Count max_message{1U << 30U};
  Wide max_region{~std::uint64_t{0}};
  Count completion_vectors{1};

  Count max_mtu{4096};
  Count active_mtu{4096};
  Count gid_table_length{8};
  Count pkey_table_length{1};
  Count lmc{0};

  /// ibv_odp_general_caps, and then ibv_odp_transport_cap_bits for each transport.
  Wide odp{0};
  Count odp_rc{0};
  Count odp_uc{0};
  Count odp_ud{0};
  Count odp_xrc{0};
  Wide timestamp_mask{0};
  Wide core_clock_khz{0};
  Figure<GpuMemory> gpu_memory{GpuMemory::none};
  /// The longest read or write on SRD, whose sends are limited by `max_message`.
  Count max_srd_rdma{1U << 30U};

  // Only reported, as verbs encodes them.
  Wide page_sizes{~std::uint64_t{4095}};
  Count max_total_reads{0};
  Count max_total_group_members{0};
  Count max_pkeys{1};
  Count ack_delay{0};
  Count port_capabilities{IBV_PORT_CM_SUP};
  Count port_capabilities_2{0};
  Count virtual_lanes{1};
  Count subnet_timeout{0};
  Count ethernet_lid{0};
  Count active_width{2};
  Count active_speed{32};

  // Only reported, and of features that are not simulated. Built-in profiles leave them 0.
  Count raw_packet_capabilities{0};
  Count max_tso{0};
  Count max_rss_tables{0};
  Count max_rss_table_size{0};
  Count rss_hash_functions{0};
  Wide rss_hash_fields{0};
  Count max_work_queues{0};
  Count min_rate_limit{0};
  Count max_rate_limit{0};
  Count max_rendezvous_header{0};
  Count max_tags{0};
  Count max_tag_operations{0};
  Count max_moderation_count{0};
  Count max_moderation_period{0};
  Wide device_memory{0};

  Flag has_uc{true};
  Flag has_ud{true};
  Flag has_roce_v1{false};
  Flag has_rereg{false};
  Flag has_cq_resize{true};
  Flag has_sqd{true};
  /// Whether a failed UC or UD send leads to SQE, and not to the error state.
  Flag has_sqe{true};
  /// The `ibv_wr_*` calls, and `ibv_create_cq_ex`.
  Flag has_extended_posting{false};
  Flag has_extended_polling{false};
  Flag has_parent_domains{false};
  Flag has_mellanox_vendor_codes{false};

  /// An ACK timeout lasts `ack_timeout_factor` x 4.096 us x 2^max(timeout, `ack_timeout_floor`).
  Count ack_timeout_floor{0};
  Count ack_timeout_factor{1};

  // Where adapters disagree. docs/fidelity.md explains each of these.
  Status short_receive_requester{IBV_WC_REM_INV_REQ_ERR};
  Status short_receive_responder{IBV_WC_LOC_LEN_ERR};
  Status bad_send_key{IBV_WC_LOC_PROT_ERR};
  Status bad_receive_key{IBV_WC_LOC_PROT_ERR};
  Status bad_invalidate{IBV_WC_MW_BIND_ERR};
  Status bad_remote_invalidate{IBV_WC_MW_BIND_ERR};
  Figure<int> bad_send_errno{EINVAL};
  Figure<int> bound_region_errno{EBUSY};

  Flag retries_include_first_try{false};
  Flag retry_7_is_forever{false};
  Flag times_out_during_rnr{false};
  Flag stalls_with_no_read_depth{false};
  Flag fence_stalls_retries{false};
  Flag acknowledges_stale_psn{false};
  Flag rounds_read_depths{false};
  Flag checks_inbound_reads{true};
  Flag checks_pkey_index{true};
  Flag reports_granted_depth{true};
  Flag refuses_early_sends{true};
  Flag keeps_early_sends{false};
  Flag refuses_early_receives{true};
  Flag names_early_request{true};
  Flag resumes_sending_unasked{true};
  Flag checks_opcode_when_posting{true};
  Flag checks_keys_when_posting{false};
  Flag checks_alignment_when_posting{false};
  Flag checks_message_length{true};
  Flag checks_send_mtu{true};
  Flag substitutes_own_qkey{true};
  Flag drops_uc_message_after_broken_one{false};
  Flag fails_receive_with_senders_status{false};
  Flag checks_srq_buffers_in_its_pd{true};
  Flag takes_empty_srq{false};
  Flag arms_srq_at_creation{false};
  Flag raises_qp_events{true};
  Flag reports_drain_unasked{false};
  Flag drains_without_retrying{false};
  Flag flushes_receives_first{false};
  Flag flushes_late_receives{true};
  Flag frees_send_slots_on_poll{true};
  Flag purges_completions{true};
  Flag notifies_of_missed_completions{false};
  Flag errors_are_solicited{true};
  Flag survives_cq_overrun{false};
  Flag flags_grh_on_every_receive{false};
  Flag flags_invalidation_as_checksum{false};
  Flag reports_ip_version_in_sl{true};
  Flag gives_rkey_without_remote_access{true};
  Flag checks_window_bounds{true};
  Flag binds_only_by_current_key{false};
  Flag checks_invalidating_qp{true};
  Flag invalidates_on_uc{true};
  Flag acknowledges_bad_invalidate{false};
  Flag windows_hold_their_qp{false};
  Flag reorders_srd{true};

  bool operator==(const Profile&) const = default;
};

}  // namespace verbsim
