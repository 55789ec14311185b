#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/addressing.hpp>
#include <verbsim/device/completions.hpp>
#include <verbsim/device/requester.hpp>

namespace verbsim::detail::sim {

/// Why a responder will not carry out a packet.
struct Rejection {
  Operation nak;
  std::string reason;
  /// The status of the receive that it fails, if it is the receive's fault.
  std::optional<ibv_wc_status> receive_status{};
  /// What tells the program otherwise.
  ibv_event_type event = IBV_EVENT_QP_ACCESS_ERR;
};

/// Carries out one request packet that arrived in sequence: checks it, and touches memory.
class Executor {
 public:
  using Outcome = std::optional<Rejection>;

  Executor(AdapterState& adapter, Qp& qp, const Packet& packet)
      : adapter_(adapter),
        qp_(qp),
        state_(qp.responder),
        packet_(packet),
        mtu_(path_mtu(adapter, qp)) {}

  Outcome send() {
    if (!take_receive()) return not_ready();
    const bool datagram = qp_.qp_type == IBV_QPT_UD;
    if (packet_.first) state_.offset = datagram ? sizeof(RouteHeader) : 0;
    if (!datagram && adapter_.profile.checks_send_mtu && !fits_mtu()) {
      return Rejection{Operation::nak_invalid_request, mtu_complaint(),
                       adapter_.profile.short_receive_responder};
    }
    const std::uint64_t end = state_.offset + packet_.payload.size();
    if (end > state_.receive.length) return receive_too_short(end);
    Violation violation = store(state_.offset, packet_.payload);
    if (violation.empty() && datagram && packet_.route.global) {
      const RouteHeader header = route_header(adapter_.profile, packet_);
      violation = store(0, std::as_bytes(std::span{header}));
    }
    if (!violation.empty()) {
      return Rejection{Operation::nak_operation, std::move(violation),
                       adapter_.profile.bad_receive_key};
    }
    state_.offset = end;
    return std::nullopt;
  }

  Outcome write() {
    if (packet_.first) {
      state_.offset = 0;
      state_.write_address = packet_.address;
      state_.write_length = packet_.length;
      state_.write_key = packet_.key;
    }
    if (packet_.has_immediate && !take_receive()) return not_ready();
    // Checked for every packet, since the region may be deregistered midway.
    if (auto no = authorise(IBV_ACCESS_REMOTE_WRITE, state_.write_key, state_.write_address,
                            state_.write_length)) {
      return no;
    }
    if (!fits_mtu()) return Rejection{Operation::nak_invalid_request, mtu_complaint()};
    const std::uint64_t end = state_.offset + packet_.payload.size();
    if (packet_.last ? end != state_.write_length : end >= state_.write_length) {
      return Rejection{Operation::nak_invalid_request,
                       "the packets do not add up to the write's length"};
    }
    const ibv_sge target{state_.write_address, state_.write_length, state_.write_key};
    adapter_.memory.scatter(qp_.pd, {&target, 1}, state_.offset, packet_.payload);
    state_.offset = end;
    context_of(qp_.context).owner->notify();
    return std::nullopt;
  }

  /// Sends the whole response.
  Outcome read() {
    if (auto no = authorise(IBV_ACCESS_REMOTE_READ, packet_.key, packet_.address, packet_.length)) {
      return no;
    }
    const ibv_sge source{packet_.address, packet_.length, packet_.key};
    const std::uint64_t count = packets_for(packet_.length, mtu_);
    for (std::uint64_t i = 0; i < count; ++i) {
      Packet response = adapter_.packet_from(qp_, Operation::read_response, packet_.psn + i);
      response.first = i == 0;
      response.last = i + 1 == count;
      adapter_.memory.gather(qp_.pd, {&source, 1}, i * mtu_,
                             std::min<std::uint64_t>(mtu_, packet_.length - i * mtu_),
                             response.payload);
      adapter_.transmit(response);
    }
    return std::nullopt;
  }

  /// Records the result for the response.
  Outcome atomic() {
    if (auto no = authorise(IBV_ACCESS_REMOTE_ATOMIC, packet_.key, packet_.address, 8)) return no;
    if (packet_.address % 8 != 0) return invalid("the atomic's address is not a multiple of 8");
    const std::atomic_ref target{adapter_.memory.word_at(packet_.key, packet_.address)};
    std::uint64_t original = packet_.compare;
    if (packet_.operation == Operation::fetch_add) {
      original = target.fetch_add(packet_.operand);
    } else {
      target.compare_exchange_strong(original, packet_.operand);
    }
    if (state_.atomics.size() >= qp_.attr.max_dest_rd_atomic) state_.atomics.pop_front();
    state_.atomics.extend() = {packet_.psn, original};
    context_of(qp_.context).owner->notify();
    return std::nullopt;
  }

  static Rejection invalid(std::string reason) {
    return {Operation::nak_invalid_request, std::move(reason), std::nullopt, IBV_EVENT_QP_REQ_ERR};
  }

 private:
  bool take_receive() {
    if (state_.holds_receive) return true;
    Ring<ReceiveRequest>& queue = qp_.srq != nullptr ? as<Srq>(qp_.srq).receives : state_.receives;
    if (queue.empty()) return false;
    std::swap(state_.receive, queue.front());
    queue.pop_front();
    state_.holds_receive = true;
    if (qp_.srq != nullptr && queue.size() < as<Srq>(qp_.srq).attr.srq_limit) {
      as<Srq>(qp_.srq).attr.srq_limit = 0;
      raise(adapter_, qp_.context,
            {.element = {.srq = qp_.srq}, .event_type = IBV_EVENT_SRQ_LIMIT_REACHED}, 0, {});
    }
    return true;
  }

  [[nodiscard]] Violation store(std::uint64_t offset, std::span<const std::byte> bytes) const {
    const ibv_pd* pd = qp_.srq != nullptr ? qp_.srq->pd : qp_.pd;
    return adapter_.memory.scatter(pd, state_.receive.sges, offset, bytes);
  }

  [[nodiscard]] Outcome authorise(unsigned access, std::uint32_t key, std::uint64_t address,
                                  std::uint64_t length) const {
    if ((qp_.attr.qp_access_flags & access) == 0) {
      return invalid(fmt::format("the QP's access flags lack {}", Memory::access_name(access)));
    }
    if (access != IBV_ACCESS_REMOTE_WRITE && qp_.attr.max_dest_rd_atomic == 0) {
      return invalid("the QP's max_dest_rd_atomic is 0");
    }
    // A transfer of no bytes needs no valid key.
    if (length == 0) return std::nullopt;
    Violation violation = adapter_.memory.check(qp_.pd, key, address, length, access);
    if (violation.empty()) return std::nullopt;
    return Rejection{Operation::nak_access, std::move(violation)};
  }

  /// All packets but the last are exactly one MTU, which is how unequal MTUs show.
  [[nodiscard]] bool fits_mtu() const {
    return packet_.last ? packet_.payload.size() <= mtu_ : packet_.payload.size() == mtu_;
  }

  [[nodiscard]] std::string mtu_complaint() const {
    return fmt::format("a packet of {} bytes does not suit this QP's path MTU of {}",
                       packet_.payload.size(), mtu_);
  }

  static Rejection not_ready() { return {Operation::nak_not_ready, "no receive is posted"}; }

  [[nodiscard]] Rejection receive_too_short(std::uint64_t needed) const {
    const bool operational = adapter_.profile.short_receive_requester == IBV_WC_REM_OP_ERR;
    return {operational ? Operation::nak_operation : Operation::nak_invalid_request,
            fmt::format("the message needs {}{} bytes, and the receive has {}",
                        packet_.last ? "" : "over ", needed, state_.receive.length),
            adapter_.profile.short_receive_responder};
  }

  AdapterState& adapter_;
  Qp& qp_;
  ResponderState& state_;
  const Packet& packet_;
  std::uint32_t mtu_;
};

}  // namespace verbsim::detail::sim
