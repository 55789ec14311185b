#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>
#include <verbsim/verbs/requests.hpp>

// From typed requests to chains of verbs work requests, on the stack.
namespace verbsim::detail {

template <class Request>
ibv_send_wr begin_request(const Request& request, ibv_wr_opcode opcode, ibv_sge* list, int count) {
  ibv_send_wr wr{};
  wr.wr_id = request.id;
  wr.sg_list = list;
  wr.num_sge = count;
  wr.opcode = opcode;
  if (request.signalled) wr.send_flags |= IBV_SEND_SIGNALED;
  if constexpr (requires { request.fenced; }) {
    if (request.fenced) wr.send_flags |= IBV_SEND_FENCE;
  }
  return wr;
}

template <class Request>
ibv_send_wr begin_gathering(const Request& request, ibv_wr_opcode opcode) {
  const SgeList& from = BufferAccess::list(request.from);
  ibv_send_wr wr = begin_request(request, opcode, from.entries(), from.count());
  if (request.solicited) wr.send_flags |= IBV_SEND_SOLICITED;
  if (BufferAccess::is_inline(request.from)) wr.send_flags |= IBV_SEND_INLINE;
  return wr;
}

template <class Request>
ibv_send_wr begin_outbound(const Request& request, ibv_wr_opcode plain, ibv_wr_opcode immediate) {
  ibv_send_wr wr = begin_gathering(request, request.immediate ? immediate : plain);
  wr.imm_data = htobe32(request.immediate.value_or(0));
  return wr;
}

template <class Request>
ibv_send_wr begin_atomic(const Request& request, ibv_wr_opcode opcode) {
  auto* original = const_cast<ibv_sge*>(&request.original.native());  // NOLINT(*-const-cast)
  ibv_send_wr wr = begin_request(request, opcode, original, 1);
  wr.wr.atomic.remote_addr = request.target.address;
  wr.wr.atomic.rkey = request.target.key;
  return wr;
}

inline ibv_recv_wr encode(const Receive& request) {
  const SgeList& into = BufferAccess::list(request.into);
  return {request.id, nullptr, into.entries(), into.count()};
}

inline ibv_send_wr encode(const Send& request) {
  return begin_outbound(request, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM);
}

inline ibv_send_wr encode(const SendTo& request) {
  ibv_send_wr wr = begin_outbound(request, IBV_WR_SEND, IBV_WR_SEND_WITH_IMM);
  wr.wr.ud = {request.to.path, request.to.qp_number, request.to.qkey};
  return wr;
}

inline ibv_send_wr encode(const Write& request) {
  ibv_send_wr wr = begin_outbound(request, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM);
  wr.wr.rdma = {request.to.address, request.to.key};
  return wr;
}

inline ibv_send_wr encode(const Read& request) {
  const SgeList& into = BufferAccess::list(request.into);
  ibv_send_wr wr = begin_request(request, IBV_WR_RDMA_READ, into.entries(), into.count());
  wr.wr.rdma = {request.from.address, request.from.key};
  return wr;
}

inline ibv_send_wr encode(const FetchAdd& request) {
  ibv_send_wr wr = begin_atomic(request, IBV_WR_ATOMIC_FETCH_AND_ADD);
  wr.wr.atomic.compare_add = request.add;
  return wr;
}

inline ibv_send_wr encode(const CompareSwap& request) {
  ibv_send_wr wr = begin_atomic(request, IBV_WR_ATOMIC_CMP_AND_SWP);
  wr.wr.atomic.compare_add = request.expected;
  wr.wr.atomic.swap = request.desired;
  return wr;
}

inline ibv_send_wr encode(const Invalidate& request) {
  ibv_send_wr wr = begin_request(request, IBV_WR_LOCAL_INV, nullptr, 0);
  wr.invalidate_rkey = request.key;
  return wr;
}
inline ibv_send_wr encode(const SendInvalidate& request) {
  ibv_send_wr wr = begin_gathering(request, IBV_WR_SEND_WITH_INV);
  wr.invalidate_rkey = request.key;
  return wr;
}
template <class Request>
ibv_send_wr encode(const ViaSrq<Request>& routed) {
  ibv_send_wr wr = encode(routed.request);
  wr.qp_type.xrc.remote_srqn = routed.srq;
  return wr;
}

inline int post_native(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad) {
  return ibv_post_send(qp, wr, bad);
}
inline int post_native(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  return ibv_post_recv(qp, wr, bad);
}
inline int post_native(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad) {
  return ibv_post_srq_recv(srq, wr, bad);
}

template <class Queue, class Wr>
Posted post_chain(Queue* queue, Wr* chain, std::size_t count) {
  for (std::size_t i = 1; i < count; ++i) chain[i - 1].next = &chain[i];
  Wr* bad = nullptr;
  const int error = post_native(queue, chain, &bad);
  if (error == 0) return {0, count};
  return {error, bad != nullptr ? static_cast<std::size_t>(bad - chain) : 0};
}

template <class Queue, class... Requests>
[[gnu::always_inline, gnu::flatten]] inline Posted post_each(Queue* queue,
                                                             const Requests&... requests) {
  std::array chain{encode(requests)...};
  return post_chain(queue, chain.data(), chain.size());
}

template <class Queue, class Request>
Posted post_all(Queue* queue, std::span<const Request> requests) {
  std::array<decltype(encode(requests[0])), 32> chain;  // NOLINT(*-member-init): filled before use.
  Posted total;
  while (total && total.count < requests.size()) {
    const std::size_t count = std::min(chain.size(), requests.size() - total.count);
    for (std::size_t i = 0; i < count; ++i) chain[i] = encode(requests[total.count + i]);
    const Posted posted = post_chain(queue, chain.data(), count);
    total = {posted.error, total.count + posted.count};
  }
  return total;
}

}  // namespace verbsim::detail
