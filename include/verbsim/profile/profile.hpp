#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>

namespace verbsim {

/// What a parameter in a profile rests on.
enum class Basis : std::uint8_t {
  assumed,   ///< A plausible value, with no source.
  driver,    ///< Read from the source of the kernel driver or the rdma-core provider.
  reported,  ///< Measured by others: public ibv_devinfo output, bug reports and test suites.
  measured,  ///< Measured by this project, on Soft-RoCE.
};

/// One parameter of a profile, and what it rests on.
template <class T>
struct Figure {
  T value{};                     ///< The parameter.
  Basis basis = Basis::assumed;  ///< It changes no behaviour.

  /// A parameter reads as its value.
  constexpr operator T() const { return value; }  // NOLINT(*-explicit-*): reads as its value.
  /// Compares the value and the basis.
  bool operator==(const Figure&) const = default;
};

/// The link layer and transport of an adapter's ports. EFA's is unspecified.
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
  /// A number of 32 bits.
  using Count = Figure<std::uint32_t>;
  /// A number of 64 bits.
  using Wide = Figure<std::uint64_t>;
  /// Whether the adapter has a feature or a habit.
  using Flag = Figure<bool>;
  /// The completion status that some case gives.
  using Status = Figure<ibv_wc_status>;

  /// As `--profile` takes it. This and the next three only view their text, which must outlive
  /// every copy.
  std::string_view name;
  std::string_view device_name;            ///< Of the first adapter, such as "mlx5_0".
  std::string_view firmware;               ///< As `fw_ver`.
  std::string_view board;                  ///< As `board_id` in sysfs.
  Network network = Network::infiniband;   ///< That of all its ports.
  QueueLayout layout = QueueLayout::mlx5;  ///< It also stands for the driver.
  /// The start of each port's P_Key table, as a subnet manager would fill it.
  std::array<std::uint16_t, 16> partition_keys{0xffff};

  Count vendor_id{};         ///< As `ibv_query_device` gives it.
  Count part_id{};           ///< As `vendor_part_id`.
  Count hardware_version{};  ///< As `hw_ver`.
  Count port_count{1};       ///< Of each adapter.
  /// ibv_device_cap_flags and their extension. They decide whether there is XRC, which memory
  /// windows there are, and whether an SRQ can be resized.
  Wide capabilities{IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID};
  Figure<ibv_atomic_cap> atomics{IBV_ATOMIC_HCA};  ///< As `atomic_cap`.

  Count max_qp{65536};                 ///< QPs on one adapter.
  Count max_qp_wr{16384};              ///< Requests in one queue of a QP.
  Count max_sge{16};                   ///< SGEs in a request.
  Count max_sge_rd{16};                ///< SGEs in a read.
  Count max_inline{0};                 ///< Inline bytes on a connected QP.
  Count max_inline_ud{0};              ///< Inline bytes on UD.
  Count max_cq{65536};                 ///< CQs on one adapter.
  Count max_cqe{65535};                ///< Entries in a CQ.
  Count max_mr{65536};                 ///< Regions on one adapter.
  Count max_mw{0};                     ///< Memory windows on one adapter.
  Count max_pd{65536};                 ///< PDs on one adapter.
  Count max_ah{65536};                 ///< Address handles on one adapter.
  Count max_srq{0};                    ///< SRQs on one adapter; 0 if it has none.
  Count max_srq_wr{0};                 ///< Receives in an SRQ.
  Count max_srq_sge{0};                ///< SGEs in one of those.
  Count max_inbound_reads{16};         ///< As `max_qp_rd_atom`.
  Count max_outbound_reads{16};        ///< As `max_qp_init_rd_atom`.
  Count max_groups{0};                 ///< Multicast groups on one adapter.
  Count max_group_members{0};          ///< QPs attached to one group.
  Count max_message{1U << 30U};        ///< In bytes.
  Wide max_region{~std::uint64_t{0}};  ///< In bytes.
  Count completion_vectors{1};         ///< As `num_comp_vectors`.

  Count max_mtu{4096};         ///< In bytes.
  Count active_mtu{4096};      ///< In bytes.
  Count gid_table_length{8};   ///< Of each port.
  Count pkey_table_length{1};  ///< Of each port.
  Count lmc{0};                ///< Each port has 2^`lmc` LIDs.

  /// On-demand paging, as ibv_odp_general_caps.
  Wide odp{0};
  Count odp_rc{0};                                ///< Its ibv_odp_transport_cap_bits on RC.
  Count odp_uc{0};                                ///< The same on UC.
  Count odp_ud{0};                                ///< The same on UD.
  Count odp_xrc{0};                               ///< The same on XRC.
  Wide timestamp_mask{0};                         ///< The valid bits of a completion's timestamp.
  Wide core_clock_khz{0};                         ///< The rate of that clock; 0 if there is none.
  Figure<GpuMemory> gpu_memory{GpuMemory::none};  ///< How its host reaches GPU memory.
  /// The longest read or write on SRD, whose sends are limited by `max_message`.
  Count max_srd_rdma{1U << 30U};

  /// @{
  /// Queries report it, as verbs encodes it, and nothing else depends on it.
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

  /// @}
  /// @{
  /// Queries report it, but its feature is not simulated. Built-in profiles leave it 0.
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
  /// @}

  Flag has_uc{true};         ///< Whether it makes UC QPs.
  Flag has_ud{true};         ///< Whether it makes UD QPs.
  Flag has_roce_v1{false};   ///< Whether each address also has a RoCE v1 GID.
  Flag has_rereg{false};     ///< Whether `ibv_rereg_mr` works.
  Flag has_cq_resize{true};  ///< Whether `ibv_resize_cq` works.
  Flag has_sqd{true};        ///< Whether a QP can go from RTS to SQD.
  /// Whether a failed UC or UD send leads to SQE, and not to the error state.
  Flag has_sqe{true};
  /// Whether it has the `ibv_wr_*` calls.
  Flag has_extended_posting{false};
  Flag has_extended_polling{false};       ///< Whether it has `ibv_create_cq_ex`.
  Flag has_parent_domains{false};         ///< Whether it has parent and thread domains.
  Flag has_mellanox_vendor_codes{false};  ///< Whether `vendor_err` holds Mellanox's codes.

  /// An ACK timeout lasts `ack_timeout_factor` x 4.096 us x 2^max(timeout, `ack_timeout_floor`).
  Count ack_timeout_floor{0};
  Count ack_timeout_factor{1};  ///< See `ack_timeout_floor`.

  // Where adapters disagree. docs/fidelity.md explains each of these.
  /// The sender's status when the peer's receive is short.
  Status short_receive_requester{IBV_WC_REM_INV_REQ_ERR};
  Status short_receive_responder{IBV_WC_LOC_LEN_ERR};  ///< That receive's own status.
  Status bad_send_key{IBV_WC_LOC_PROT_ERR};            ///< For a bad lkey in a send.
  Status bad_receive_key{IBV_WC_LOC_PROT_ERR};         ///< For a bad lkey in a receive.
  Status bad_invalidate{IBV_WC_MW_BIND_ERR};           ///< For a bad key in a local invalidation.
  /// For the receive whose sender invalidates a bad key.
  Status bad_remote_invalidate{IBV_WC_MW_BIND_ERR};
  Figure<int> bad_send_errno{EINVAL};     ///< For too many SGEs or inline bytes.
  Figure<int> bound_region_errno{EBUSY};  ///< For deregistering a region that a window is bound to.

  /// A request fails after `retry_cnt` timeouts, and not one more.
  Flag retries_include_first_try{false};
  Flag retry_7_is_forever{false};  ///< A `retry_cnt` of 7 never gives up.
  /// A lone packet that meets RNR NAKs for long gets `RETRY_EXC_ERR`.
  Flag times_out_during_rnr{false};
  Flag stalls_with_no_read_depth{false};  ///< With a `max_rd_atomic` of 0, a read never starts.
  /// A fenced request is not retried while a read is unanswered.
  Flag fence_stalls_retries{false};
  /// The ACK of a duplicate names the last PSN that was stored.
  Flag acknowledges_stale_psn{false};
  Flag rounds_read_depths{false};   ///< Read limits are rounded up to a power of two.
  Flag checks_inbound_reads{true};  ///< A `max_dest_rd_atomic` over the limit gives `EINVAL`.
  Flag checks_pkey_index{true};     ///< A P_Key index past the table gives `EINVAL`.
  /// Creating a queue returns its real depth, and not the one asked for.
  Flag reports_granted_depth{true};
  Flag refuses_early_sends{true};         ///< Posting a send before RTS fails.
  Flag keeps_early_sends{false};          ///< Such a send still goes once the QP is in RTS.
  Flag refuses_early_receives{true};      ///< Posting a receive in RESET fails.
  Flag names_early_request{true};         ///< Those two refusals set `bad_wr`.
  Flag resumes_sending_unasked{true};     ///< Sends that waited in SQD go in RTS, with no new post.
  Flag checks_opcode_when_posting{true};  ///< An opcode that the QP lacks gives `EINVAL`.
  Flag checks_keys_when_posting{false};   ///< A bad lkey in a send gives `EINVAL`.
  Flag checks_alignment_when_posting{false};  ///< A misaligned atomic gives `EINVAL`.
  Flag checks_message_length{true};           ///< A message over the limit gives `LOC_LEN_ERR`.
  Flag checks_send_mtu{true};                 ///< A SEND between unequal MTUs fails.
  Flag substitutes_own_qkey{true};  ///< A Q_Key with its top bit set stands for the QP's own.
  Flag drops_uc_message_after_broken_one{
      false};  ///< On UC, a lost packet costs the next message too.
  /// A bad write with immediate gives its receive `REM_ACCESS_ERR`.
  Flag fails_receive_with_senders_status{false};
  /// An SRQ's buffers must be in its own PD, and not the QP's.
  Flag checks_srq_buffers_in_its_pd{true};
  Flag takes_empty_srq{false};          ///< An SRQ may have no entries.
  Flag arms_srq_at_creation{false};     ///< An `srq_limit` that is given at creation arms the SRQ.
  Flag raises_qp_events{true};          ///< QPs raise other events than `SQ_DRAINED`.
  Flag reports_drain_unasked{false};    ///< `SQ_DRAINED` comes even if it was not asked for.
  Flag drains_without_retrying{false};  ///< In SQD, a request that needs another try waits for RTS.
  Flag flushes_receives_first{false};   ///< An RC QP flushes its receives before its sends.
  Flag flushes_late_receives{true};     ///< A receive that is posted in ERR is flushed.
  /// A send's slot is free only once a signalled completion is polled.
  Flag frees_send_slots_on_poll{true};
  Flag purges_completions{true};  ///< Resetting or destroying a QP removes its completions.
  /// Arming a CQ that holds new completions fires at once.
  Flag notifies_of_missed_completions{false};
  /// An error wakes a CQ that is armed for solicited completions.
  Flag errors_are_solicited{true};
  Flag survives_cq_overrun{false};         ///< A CQ that overruns goes on working.
  Flag flags_grh_on_every_receive{false};  ///< Every receive has `IBV_WC_GRH`.
  /// `IBV_WC_IP_CSUM_OK` stands in for `IBV_WC_WITH_INV`.
  Flag flags_invalidation_as_checksum{false};
  Flag reports_ip_version_in_sl{true};  ///< The `sl` of a RoCE datagram tells its IP version.
  Flag gives_rkey_without_remote_access{true};  ///< A local region's rkey is its lkey, and not 0.
  Flag checks_window_bounds{true};        ///< Access past a window, but within its region, fails.
  Flag binds_only_by_current_key{false};  ///< A bind with a stale `mw->rkey` fails.
  Flag checks_invalidating_qp{true};      ///< A window can be invalidated only through its own QP.
  Flag invalidates_on_uc{true};           ///< UC takes requests that invalidate.
  Flag acknowledges_bad_invalidate{false};  ///< A send that invalidates a bad key still succeeds.
  Flag windows_hold_their_qp{false};        ///< A QP cannot be destroyed under a type 2 window.
  Flag reorders_srd{true};                  ///< SRD delivers out of order.

  /// Compares every parameter, with its basis.
  bool operator==(const Profile&) const = default;
};

}  // namespace verbsim
