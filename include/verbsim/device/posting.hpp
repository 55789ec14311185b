#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <span>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/destinations.hpp>
#include <verbsim/device/provider_checks.hpp>
#include <verbsim/device/requester.hpp>

// What a provider checks and copies as one work request is posted.
namespace verbsim::detail::sim {

template <class Wr>
std::span<const ibv_sge> sges_of(const Wr& wr) {
  return {wr.sg_list, static_cast<std::size_t>(wr.num_sge)};
}

inline Refusal check_keys(const AdapterState& adapter, const ibv_pd* pd,
                          std::span<const ibv_sge> list, unsigned access) {
  if (!adapter.profile.checks_keys_when_posting) return {};
  Violation violation = adapter.memory.check({pd}, list, access);
  return violation ? Refusal{EINVAL, std::move(violation.reason)} : Refusal{};
}

inline bool passes_key_check(const AdapterState& adapter, const ibv_pd* pd, const ibv_sge& buffer) {
  return !adapter.profile.checks_keys_when_posting ||
         adapter.memory.direct_bytes(pd, buffer, 0, buffer.length, 0) != nullptr;
}

/// Why a send is posted too early, whether or not the provider notices.
inline Refusal check_early(const Profile& profile, const Qp& qp) {
  if (qp.attr.qp_state >= IBV_QPS_RTS) return {};
  return {profile.bad_send_errno, fmt::format("the QP is in {}, not RTS", name(qp.attr.qp_state))};
}

inline Refusal check_send(const AdapterState& adapter, const Qp& qp, const ibv_send_wr& wr) {
  const Profile& profile = adapter.profile;
  const ibv_qp_cap& cap = qp.attr.cap;
  const TransportTraits& traits = qp.traits();
  if (!traits.requests) return {EINVAL, fmt::format("{} has no send queue", traits.name)};
  if (is_raw(wr)) return {};
  if (profile.checks_opcode_when_posting || wr.opcode > IBV_WR_SEND_WITH_INV) {
    if (auto no = check_opcode(profile, qp.transport, wr.opcode)) return no;
  }
  if (wr.opcode == IBV_WR_BIND_MW &&
      (wr.bind_mw.mw == nullptr ||
       (wr.bind_mw.bind_info.mr == nullptr && wr.bind_mw.bind_info.length != 0))) {
    return {EINVAL, "a bind needs a window and a region"};
  }
  if (static_cast<std::uint32_t>(wr.num_sge) > cap.max_send_sge) {
    return {profile.bad_send_errno,
            fmt::format("{} SGEs exceed the QP's {}", wr.num_sge, cap.max_send_sge)};
  }
  return traits.connected ? Refusal{} : check_addressed(qp, wr);
}

inline Refusal check_buffers(const AdapterState& adapter, const Qp& qp, const SendWqe& request) {
  const Profile& profile = adapter.profile;
  if (auto no = check_for_provider(profile, qp, request)) return no;
  if (request.is_atomic() && profile.checks_alignment_when_posting &&
      (request.length() < 8 || request.wr.wr.atomic.remote_addr % 8 != 0)) {
    return {EINVAL, "an atomic needs 8 bytes at a multiple of 8"};
  }
  if ((request.wr.send_flags & IBV_SEND_INLINE) == 0) {
    return check_keys(adapter, qp.pd, request.sges.view(),
                      request.is_rd_atomic() ? IBV_ACCESS_LOCAL_WRITE : 0);
  }
  if (request.length() <= qp.attr.cap.max_inline_data) return {};
  return {profile.bad_send_errno, fmt::format("{} inline bytes exceed the QP's {}",
                                              request.length(), qp.attr.cap.max_inline_data)};
}

/// For the request that was just put at the end of the queue.
inline Refusal check_room(const Qp& qp) {
  const RequesterState& sends = qp.requester;
  if (sends.slots_taken < qp.attr.cap.max_send_wr) return {};
  return {
      ENOMEM,
      fmt::format("all {} send slots are taken, {} of them until a signalled completion is polled",
                  qp.attr.cap.max_send_wr, sends.slots_taken + 1 - sends.queue.size())};
}

[[gnu::noinline]] inline void copy_inline(SendWqe& request) {
  request.inlined.resize(request.length());
  std::byte* end = request.inlined.data();
  for (const ibv_sge& sge : request.sges.view())
    end = std::copy_n(memory_at(sge.addr), sge.length, end);
}

/// A raw WQE may have inline segments among its others. They lie in `inlined`, in their order.
inline void copy_inline_segments(SendWqe& request) {
  request.inlined.clear();
  for (const ibv_sge& sge : request.sges.view()) {
    if (sge.lkey == inline_key) {
      request.inlined.insert(request.inlined.end(), memory_at(sge.addr),
                             memory_at(sge.addr + sge.length));
    }
  }
}

/// What a provider changes as it writes the WQE.
inline void adjust_for_provider(const Profile& profile, SendWqe& request) {
  if (request.is_rd_atomic() || ignores_inline_flag(profile))
    request.wr.send_flags &= ~unsigned{IBV_SEND_INLINE};
  const ibv_sge* only = request.sges.only();
  if (request.is_atomic() && fixes_atomic_length(profile) && only != nullptr && only->length != 0) {
    const ibv_sge word{only->addr, 8, only->lkey};
    request.sges.assign({&word, 1});
  }
}

inline Refusal queue_send(const AdapterState& adapter, Qp& qp, const ibv_send_wr& wr) {
  if (auto malformed = check_send(adapter, qp, wr)) return malformed;
  RequesterState& sends = qp.requester;
  SendWqe& request = sends.queue.extend();
  request.wr = wr;
  request.sges.assign(sges_of(wr));
  if (!is_raw(wr)) {
    adjust_for_provider(adapter.profile, request);
    Refusal no = check_buffers(adapter, qp, request);
    if (!no) no = check_room(qp);
    if (no) {
      sends.queue.truncate(sends.queue.size() - 1);
      return no;
    }
  }
  if ((request.wr.send_flags & IBV_SEND_INLINE) != 0) {
    copy_inline(request);
  } else if (is_raw(wr)) {
    copy_inline_segments(request);
  }
  request.defect = extension_of(wr).defect;
  if (!qp.traits().connected) address_request(adapter, qp, request);
  if (wr.opcode == IBV_WR_BIND_MW) {
    const ibv_mr* region = wr.bind_mw.bind_info.mr;
    request.window_key = wr.bind_mw.mw->rkey;
    request.region_key = region != nullptr ? region->lkey : 0;
  }
  request.started = false;
  request.zero_copy_ticket = 0;
  ++sends.slots_taken;
  return {};
}

inline bool queue_fast(const AdapterState& adapter, Qp& qp, const ibv_send_wr& wr) {
  const ibv_qp_cap& cap = qp.attr.cap;
  RequesterState& sends = qp.requester;
  if (!qp.allows_fast_path() || !carries_data(wr.opcode) || wr.num_sge != 1 ||
      cap.max_send_sge == 0 || sends.slots_taken >= cap.max_send_wr ||
      (wr.opcode == IBV_WR_SEND_WITH_IMM && !has_send_with_immediate(adapter.profile)))
    return false;
  const ibv_sge& buffer = *wr.sg_list;
  const bool copied = (wr.send_flags & IBV_SEND_INLINE) != 0;
  if (copied ? buffer.length > cap.max_inline_data : !passes_key_check(adapter, qp.pd, buffer))
    return false;
  SendWqe& request = sends.queue.extend();
  // The rest of it is of no use to such a request.
  request.wr.wr_id = wr.wr_id;
  request.wr.opcode = wr.opcode;
  request.wr.send_flags = wr.send_flags;
  request.wr.imm_data = wr.imm_data;
  request.wr.wr.rdma.remote_addr = wr.wr.rdma.remote_addr;
  request.wr.wr.rdma.rkey = wr.wr.rdma.rkey;
  request.sges.assign({&buffer, 1});
  if (copied) copy_inline(request);
  request.defect = nullptr;
  request.started = false;
  request.zero_copy_ticket = 0;
  ++sends.slots_taken;
  return true;
}

/// Takes back all but the first `kept` sends, none of which has started.
inline void withdraw_sends(Qp& qp, std::size_t kept) {
  RequesterState& sends = qp.requester;

  sends.slots_taken -= static_cast<std::uint32_t>(sends.queue.size() - kept);
  sends.queue.truncate(kept);
}

struct ReceiveQueue {
  Ring<ReceiveWqe>* requests;
  bool shared;
  std::uint32_t depth;
  std::uint32_t max_sges;
};

inline Refusal queue_receive(const AdapterState& adapter, const ReceiveQueue& queue,
                             const ibv_recv_wr& wr) {
  if (queue.requests->size() >= queue.depth) {
    return {receive_errno(adapter.profile, queue.shared, ENOMEM),
            fmt::format("all {} receive slots are taken", queue.depth)};
  }
  if (static_cast<std::uint32_t>(wr.num_sge) > queue.max_sges) {
    return {receive_errno(adapter.profile, queue.shared, EINVAL),
            fmt::format("{} SGEs exceed the queue's {}", wr.num_sge, queue.max_sges)};
  }
  ReceiveWqe& request = queue.requests->extend();
  request.id = wr.wr_id;
  request.sges.assign(sges_of(wr));
  return {};
}

inline Refusal queue_receive(const AdapterState& adapter, Qp& qp, const ibv_recv_wr& wr) {
  if (qp.srq != nullptr || !qp.traits().requests)
    return {EINVAL, "the QP takes its receives from an SRQ"};
  if (qp.state == IBV_QPS_ERR && refuses_posts_in_error(adapter.profile))
    return {EINVAL, "the QP is in ERR"};
  const ibv_qp_cap& cap = qp.attr.cap;
  // A receive keeps its slot while a message fills it.
  const std::uint32_t depth = cap.max_recv_wr - (qp.responder.holds_receive ? 1 : 0);
  return queue_receive(adapter, {&qp.responder.receives, false, depth, cap.max_recv_sge}, wr);
}

inline Refusal queue_receive(const AdapterState& adapter, Srq& srq, const ibv_recv_wr& wr) {
  return queue_receive(adapter, {&srq.receives, true, srq.attr.max_wr, srq.attr.max_sge}, wr);
}

inline bool queue_fast(Qp& qp, const ibv_recv_wr& wr) {
  Ring<ReceiveWqe>& receives = qp.responder.receives;
  const ibv_qp_cap& cap = qp.attr.cap;
  if (!qp.allows_fast_path(IBV_QPS_RTR) || qp.srq != nullptr || wr.num_sge != 1 ||
      cap.max_recv_sge == 0 ||
      receives.size() + (qp.responder.holds_receive ? 1 : 0) >= cap.max_recv_wr)
    return false;
  ReceiveWqe& request = receives.extend();
  request.id = wr.wr_id;
  request.sges.assign({wr.sg_list, 1});
  return true;
}

}  // namespace verbsim::detail::sim
