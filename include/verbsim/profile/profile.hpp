#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <string_view>

namespace verbsim {

/// What a figure in a profile rests on.
enum class Basis : std::uint8_t {
  assumed,
  driver,    ///< Read from the source of the kernel driver or the rdma-core provider.
  reported,  ///< Measured by others: public ibv_devinfo output, bug reports and test suites.
  measured,  ///< Measured by this project, which so far means Soft-RoCE.
};

template <class T>
struct Figure {
  T value{};
  Basis basis = Basis::assumed;

  constexpr operator T() const { return value; }  // NOLINT(*-explicit-*): reads as its value.
  bool operator==(const Figure&) const = default;
};

enum class Network : std::uint8_t { infiniband, roce, iwarp };

/// The driver whose arithmetic rounds queues and decides what they pin.
enum class QueueLayout : std::uint8_t { mlx5, mlx4, irdma, rdmavt, rxe };

/// What one adapter model allows, pins and reports. To vary one, copy it and assign figures.
/// The defaults are the InfiniBand specification's behaviour with plausible limits, all assumed.
struct Profile {
  using Count = Figure<std::uint32_t>;
  using Flag = Figure<bool>;
  using Status = Figure<ibv_wc_status>;

  std::string_view name;
  std::string_view device_name;
  std::string_view firmware;
  Network network = Network::infiniband;
  QueueLayout layout = QueueLayout::mlx5;
  Count vendor_id{};
  Count part_id{};

  Count max_qp{65536};
  Count max_qp_wr{16384};
  Count max_sge{16};
  Count max_sge_rd{16};
  Count max_inline{0};
  Count max_inline_ud{0};
  Count max_cq{65536};
  Count max_cqe{65535};
  Count max_mr{65536};
  Count max_pd{65536};
  Count max_ah{65536};
  Count max_srq{0};
  Count max_srq_wr{0};
  Count max_srq_sge{0};
  Count max_inbound_reads{16};
  Count max_outbound_reads{16};
  Count max_message{1U << 30U};
  Count active_mtu{4096};
  Count gid_table_length{8};
  /// As `ibv_port_attr` encodes them. They are only reported: no link has a real speed.
  Count active_width{2};
  Count active_speed{32};

  Flag has_uc{true};
  Flag has_ud{true};
  Flag has_atomics{true};

  /// An ACK timeout lasts `ack_timeout_factor` x 4.096 us x 2^max(timeout, `ack_timeout_floor`).
  Count ack_timeout_floor{0};
  Count ack_timeout_factor{1};
  /// Whether failure comes after retry_cnt timeouts, where the specification has retry_cnt + 1.
  Flag retries_include_first_try{false};
  Flag retry_7_is_forever{false};

  Status short_receive_requester{IBV_WC_REM_INV_REQ_ERR};
  Status short_receive_responder{IBV_WC_LOC_LEN_ERR};
  Status bad_send_key{IBV_WC_LOC_PROT_ERR};
  Status bad_receive_key{IBV_WC_LOC_PROT_ERR};
  /// What posting gives before RTS, or for more SGEs or inline bytes than the QP has.
  Figure<int> bad_send_errno{EINVAL};

  Flag checks_keys_when_posting{false};
  Flag checks_alignment_when_posting{false};
  /// Whether a message over `max_message`, or a datagram over the MTU, fails.
  Flag checks_message_length{true};
  /// Whether SEND packets must agree with the responder's path MTU.
  Flag checks_send_mtu{true};
  Flag raises_qp_events{true};
  Flag flushes_receives_first{false};
  /// Whether arming a CQ fires at once for unpolled completions that came after its last event.
  Flag notifies_of_missed_completions{false};
  /// Whether a send slot stays taken until a completion at or after it is polled.
  Flag frees_send_slots_on_poll{true};
  /// Whether destroying or resetting a QP removes its unpolled completions.
  Flag purges_completions{true};
  Flag has_mellanox_vendor_codes{false};
  /// Whether `sl` in a RoCE UD receive holds the packet's type: 1 for IPv6, 2 for IPv4.
  Flag reports_ip_version_in_sl{true};

  bool operator==(const Profile&) const = default;
};

}  // namespace verbsim
