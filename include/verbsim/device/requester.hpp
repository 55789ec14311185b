#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/completions.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

namespace verbsim::detail::sim {

inline std::uint32_t path_mtu(const AdapterState& adapter, const Qp& qp) {
  return qp.qp_type == IBV_QPT_UD ? adapter.profile.active_mtu.value : mtu_bytes(qp.attr.path_mtu);
}

/// An empty message is still one packet.
constexpr std::uint64_t packets_for(std::uint64_t length, std::uint32_t mtu) {
  return std::max<std::uint64_t>(1, (length + mtu - 1) / mtu);
}

/// The sending half of a QP: cuts work requests into packets at the path MTU.
class Requester {
 public:
  Requester(AdapterState& adapter, Qp& qp)
      : adapter_(adapter), qp_(qp), sends_(qp.requester), mtu_(path_mtu(adapter, qp)) {}

  /// Sends all that the window, the read limit and fences allow.
  void run() {
    while (may_send()) {
      const SendRequest& request = sends_.queue[sends_.cursor];
      if (auto failure = send_packet(request)) {
        // Completions keep their order, so the error waits for the requests before it.
        if (sends_.cursor == 0) fail(std::move(*failure));
        break;
      }
      if (sends_.next_psn != request.end_psn) continue;
      ++sends_.cursor;
      if (!reliable()) complete_send(adapter_, qp_);
    }
    const bool unacknowledged = reliable() && sends_.unacked_psn < sends_.next_psn;
    if (unacknowledged && sends_.deadline == forever && qp_.attr.qp_state == IBV_QPS_RTS) {
      sends_.waiting_since = adapter_.now;
      const Duration timeout = ack_timeout(adapter_.profile, qp_.attr.timeout);
      adapter_.set_deadline(qp_, later_by(adapter_.now, adapter_.wire->first_check(timeout)));
    }
  }

  void fail(Failure failure) {
    fail_send(adapter_, qp_, std::move(failure));
    enter_error(adapter_, qp_);
  }

 private:
  // Soft-RoCE's figures; hardware publishes none.
  static constexpr std::uint64_t window = 128;
  static constexpr std::uint64_t packets_per_ack = 64;

  [[nodiscard]] bool reliable() const { return qp_.qp_type == IBV_QPT_RC; }

  [[nodiscard]] bool may_send() const {
    if (qp_.attr.qp_state != IBV_QPS_RTS || sends_.cursor == sends_.queue.size()) return false;
    if (!reliable()) return true;
    if (sends_.awaiting_receiver || sends_.next_psn - sends_.unacked_psn >= window) return false;
    const SendRequest& request = sends_.queue[sends_.cursor];
    if ((request.wr.send_flags & IBV_SEND_FENCE) != 0 && sends_.fetches_in_flight > 0) return false;
    return !request.fetches() ||
           sends_.fetches_in_flight < std::max<std::uint32_t>(qp_.attr.max_rd_atomic, 1);
  }

  std::optional<Failure> send_packet(const SendRequest& request) {
    if (auto failure = check_length(request)) return failure;
    const std::uint64_t offset = (sends_.next_psn - request.first_psn) * mtu_;
    Packet packet = adapter_.packet_from(qp_, Operation::send, sends_.next_psn);
    packet.retransmitted = sends_.next_psn < sends_.unsent_psn;
    if (request.fetches()) {
      describe_fetch(request, offset, packet);
      // A read takes a PSN for each packet of its response.
      sends_.next_psn = request.end_psn;
      ++sends_.fetches_in_flight;
    } else {
      if (qp_.qp_type == IBV_QPT_UD && request.length > mtu_) {
        adapter_.drop(packet, "the datagram exceeds the MTU, which this adapter does not report");
        sends_.next_psn = request.end_psn;
        return std::nullopt;
      }
      Violation violation = gather(request, offset, packet);
      if (!violation.empty()) return Failure{adapter_.profile.bad_send_key, std::move(violation)};
      describe_data(request, packet);
      ++sends_.next_psn;
    }
    sends_.unsent_psn = std::max(sends_.unsent_psn, sends_.next_psn);
    sends_.ticket = std::max(sends_.ticket, adapter_.transmit(packet));
    return std::nullopt;
  }

  [[nodiscard]] std::optional<Failure> check_length(const SendRequest& request) const {
    if (request.is_atomic() && request.length < 8) {
      return Failure{IBV_WC_LOC_LEN_ERR, "an atomic needs 8 bytes for its result"};
    }
    const bool datagram = qp_.qp_type == IBV_QPT_UD;
    const std::uint64_t limit = datagram ? mtu_ : adapter_.profile.max_message.value;
    if (request.length <= limit || !adapter_.profile.checks_message_length) return std::nullopt;
    return Failure{IBV_WC_LOC_LEN_ERR,
                   fmt::format("{} bytes exceed the port's {} of {}", request.length,
                               datagram ? "MTU" : "max_msg_sz", limit)};
  }

  static void describe_fetch(const SendRequest& request, std::uint64_t offset, Packet& packet) {
    const ibv_send_wr& wr = request.wr;
    if (wr.opcode == IBV_WR_RDMA_READ) {
      // A repeated read asks only for what is still missing.
      packet.operation = Operation::read;
      packet.address = wr.wr.rdma.remote_addr + offset;
      packet.key = wr.wr.rdma.rkey;
      packet.length = static_cast<std::uint32_t>(request.length - offset);
      return;
    }
    const bool adds = wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    packet.operation = adds ? Operation::fetch_add : Operation::compare_swap;
    packet.address = wr.wr.atomic.remote_addr;
    packet.key = wr.wr.atomic.rkey;
    packet.operand = adds ? wr.wr.atomic.compare_add : wr.wr.atomic.swap;
    packet.compare = adds ? 0 : wr.wr.atomic.compare_add;
  }

  void describe_data(const SendRequest& request, Packet& packet) const {
    const ibv_send_wr& wr = request.wr;
    const std::uint64_t index = sends_.next_psn - request.first_psn;
    packet.first = index == 0;
    packet.last = sends_.next_psn + 1 == request.end_psn;
    packet.ack_requested = reliable() && (packet.last || (index + 1) % packets_per_ack == 0);
    packet.solicited = packet.last && (wr.send_flags & IBV_SEND_SOLICITED) != 0;
    packet.has_immediate = packet.last && (wr.opcode == IBV_WR_SEND_WITH_IMM ||
                                           wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM);
    packet.immediate = wr.imm_data;
    if (qp_.qp_type == IBV_QPT_UD) {
      packet.route = request.datagram_route;
      packet.destination_qp = wr.wr.ud.remote_qpn;
      // A Q_Key with its top bit set stands for the QP's own.
      packet.key = wr.wr.ud.remote_qkey >> 31U != 0 ? qp_.attr.qkey : wr.wr.ud.remote_qkey;
    } else if (completion_opcode(wr.opcode) == IBV_WC_RDMA_WRITE) {
      packet.operation = Operation::write;
      packet.address = wr.wr.rdma.remote_addr;
      packet.key = wr.wr.rdma.rkey;
      packet.length = static_cast<std::uint32_t>(request.length);
    }
  }

  /// Reads the buffer anew for every transmission, as hardware does.
  Violation gather(const SendRequest& request, std::uint64_t offset, Packet& packet) {
    const std::uint64_t length = std::min<std::uint64_t>(mtu_, request.length - offset);
    if ((request.wr.send_flags & IBV_SEND_INLINE) != 0) {
      packet.payload = std::span{request.inlined}.subspan(offset, length);
      return {};
    }
    return adapter_.memory.gather(qp_.pd, request.sges, offset, length, packet.payload);
  }

  AdapterState& adapter_;
  Qp& qp_;
  RequesterState& sends_;
  std::uint32_t mtu_;
};

}  // namespace verbsim::detail::sim
