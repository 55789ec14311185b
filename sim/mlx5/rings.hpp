#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/ring_access.hpp>
#include <verbsim/device/simulated_backend.hpp>

#include "mlx5/completion_ring.hpp"
#include "mlx5/creation.hpp"
#include "mlx5/work_rings.hpp"

namespace verbsim::mlx5 {

/// The queues of one context that the program has asked to see. It posts their WQEs, and polls for
/// their CQEs, at the top of the stack, so that rules and the checker act on them. Every method
/// needs a turn at the adapter.
class Rings {
 public:
  Rings(sim::SimulatedBackend& device, Backend& below, ibv_context* context)
      : device_(device), context_(context) {
    below.move_ops(context, ops_);
    Table::set(context, this);
    stand_in(context->ops);
  }
  Rings(const Rings&) = delete;
  Rings& operator=(const Rings&) = delete;
  ~Rings() { Table::erase(context_); }

  [[nodiscard]] std::size_t size() const { return qps_.size() + srqs_.size() + cqs_.size(); }

  // These three throw std::bad_alloc.

  void expose(ibv_qp* native, mlx5dv_qp& out) {
    constexpr std::uint32_t blueflame_size = 256;
    const bool ethernet = device_.profile(native->context)->network == Network::roce;
    const QpRings& rings =
        qps_.try_emplace(native, sim::as<sim::Qp>(native), ethernet).first->second;
    tie(part_of<QpPart>(sim::as<sim::Qp>(native)).rings, qps_, native);
    const RingMemory& memory = rings.sends.memory();
    out.dbrec = memory.record();
    out.sq = {memory.ring().data(), static_cast<std::uint32_t>(rings.sends.blocks()), block_size};
    out.rq = {rings.receives.memory().ring().data(), rings.receives.entries(),
              rings.receives.stride()};
    out.bf = {memory.uar(), blueflame_size};
    out.comp_mask = 0;
  }

  void expose(ibv_srq* native, mlx5dv_srq& out) {
    const ibv_srq_attr& attr = sim::as<sim::Srq>(native).attr;
    const ReceiveRing& ring =
        srqs_
            .try_emplace(native, std::bit_ceil(attr.max_wr + 1), detail::srq_wqe_size(attr.max_sge))
            .first->second;
    tie(part_of<SrqPart>(sim::as<sim::Srq>(native)).rings, srqs_, native);
    out.buf = ring.memory().ring().data();
    out.dbrec = ring.memory().record();
    out.stride = ring.stride();
    out.head = 0;
    out.tail = ring.entries() - 1;
    out.comp_mask &= MLX5DV_SRQ_MASK_SRQN;
    if (out.comp_mask != 0) out.srqn = number_of(sim::as<sim::Srq>(native));
  }

  void expose(ibv_cq* native, mlx5dv_cq& out) {
    auto& cq = sim::as<sim::Cq>(native);
    CompletionRing& ring =
        cqs_.try_emplace(native, std::bit_ceil(static_cast<std::uint32_t>(cq.cqe) + 1),
                         part_of<CqPart>(cq).cqe_size)
            .first->second;
    tie(part_of<CqPart>(cq).rings, cqs_, native);
    cq.has_ring = true;
    ring.arm(std::exchange(cq.armed, sim::Cq::Armed::no));
    ring.describe(out, native->handle + 1);
  }

  /// libmlx5 cleans a QP's CQs when it resets or destroys the QP.
  void purge_completions(std::uint32_t qp, ibv_cq* send_cq, ibv_cq* recv_cq) {
    for (ibv_cq* cq : {send_cq, recv_cq}) {
      if (CompletionRing* ring = find(cqs_, cq)) ring->purge(qp);
    }
  }

  void reset(ibv_qp* qp) {
    if (QpRings* rings = find(qps_, qp)) {
      rings->sends.reset();
      rings->receives.reset();
    }
    auto& part = part_of<QpPart>(sim::as<sim::Qp>(qp));
    part.sends_completed = part.receives_completed = 0;
    purge_completions(qp->qp_num, qp->send_cq, qp->recv_cq);
  }

  /// Returns whether there was anything to do.
  bool serve() {
    const detail::RingAccess access;
    bool busy = false;
    for (auto& [srq, ring] : srqs_) busy |= fetch(srq, ring);
    for (auto& [qp, rings] : qps_) {
      busy |= fetch(qp, rings.receives);
      busy |= fetch(qp, rings.sends);
    }
    for (auto& [cq, ring] : cqs_) busy |= complete(sim::as<sim::Cq>(cq), ring);
    return busy;
  }

  void fetch_receives_for(ibv_qp* qp) {
    const detail::RingAccess access;
    if (ReceiveRing* shared = find(srqs_, qp->srq)) fetch(qp->srq, *shared);
    if (QpRings* rings = find(qps_, qp)) fetch(qp, rings->receives);
  }

 private:
  using Table = detail::ContextTable<Rings*>;

  struct QpRings {
    QpRings(sim::Qp& qp, bool ethernet)
        : sends(qp.send_blocks, {qp.transport, qp.qp_num, ethernet}),
          receives(qp.attr.cap.max_recv_wr,
                   std::max(qp.attr.cap.max_recv_sge, 1U) * std::uint32_t{segment_size},
                   sends.memory()),
          scatter(scatter_of(qp)) {}

    SendRing sends;
    ReceiveRing receives;
    InlineScatter scatter;
  };

  template <class Object, class Ring>
  void tie(RingOwner& owner, std::map<Object*, Ring>& map, Object* key) {
    if (owner.use_count() != 0) return;
    owner = {nullptr, [alive = std::weak_ptr{alive_}, &map, key](void* /*nothing*/) {
               if (!alive.expired()) map.erase(key);
             }};
  }

  template <class Key, class Value>
  static Value* find(std::map<Key, Value>& map, Key key) {
    const auto found = map.find(key);
    return found != map.end() ? &found->second : nullptr;
  }

  static Rings& of(const ibv_context* context) { return *Table::find(context); }

  /// Verbs still work on a queue that the program has asked to see.
  static void stand_in(ibv_context_ops& ops) {
    ops.post_send = [](ibv_qp* qp, auto... rest) {
      return of(qp->context).ops_.post_send(qp, rest...);
    };
    ops.post_recv = [](ibv_qp* qp, auto... rest) {
      return of(qp->context).ops_.post_recv(qp, rest...);
    };
    ops.post_srq_recv = [](ibv_srq* srq, auto... rest) {
      return of(srq->context).ops_.post_srq_recv(srq, rest...);
    };
    ops.poll_cq = [](ibv_cq* cq, auto... rest) { return of(cq->context).poll(cq, rest...); };
    ops.req_notify_cq = [](ibv_cq* cq, int solicited_only) {
      return of(cq->context).arm(cq, solicited_only);
    };
  }

  int poll(ibv_cq* cq, int wanted, ibv_wc* into) {
    if (!sim::as<sim::Cq>(cq).has_ring) return ops_.poll_cq(cq, wanted, into);
    device_.yield();
    const auto turn = device_.turn();
    serve();
    return cqs_.at(cq).poll({into, static_cast<std::size_t>(std::max(wanted, 0))},
                            sim::as<sim::Cq>(cq).polled_time);
  }

  int arm(ibv_cq* native, int solicited_only) {
    auto& cq = sim::as<sim::Cq>(native);
    if (!cq.has_ring) return ops_.req_notify_cq(native, solicited_only);
    const auto turn = device_.turn();
    const int code = ops_.req_notify_cq(native, solicited_only);
    cqs_.at(native).arm(std::exchange(cq.armed, sim::Cq::Armed::no));
    serve();
    return code;
  }

  /// A doorbell that runs ahead of the queue's room waits, as do those of a QP that is not ready.
  template <class Queue, class Fetch, class Wr, class HasRoom>
  static bool post_all(Queue* queue, int (*post)(Queue*, Wr*, Wr**), Fetch fetch,
                       HasRoom has_room) {
    // So that a program which keeps ringing cannot hold up its other queues.
    constexpr int most = 65536;
    int count = 0;
    for (Wr* wr = nullptr; count < most && has_room() && (wr = fetch()) != nullptr; ++count) {
      Wr* refused = nullptr;
      post(queue, wr, &refused);
    }
    return count != 0;
  }

  bool fetch(ibv_qp* qp, SendRing& ring) {
    return post_all(
        qp, ops_.post_send, [&] { return ring.fetch(decoder_); },
        [&] {
          return qp->state >= IBV_QPS_RTS &&
                 sim::as<sim::Qp>(qp).requester.queue.size() < ring.blocks();
        });
  }

  bool fetch(ibv_qp* qp, ReceiveRing& ring) const {
    const sim::ResponderState& held = sim::as<sim::Qp>(qp).responder;
    return post_all(
        qp, ops_.post_recv, [&] { return ring.fetch(); },
        [&] {
          return qp->state != IBV_QPS_RESET &&
                 held.receives.size() + (held.holds_receive ? 1 : 0) < ring.entries();
        });
  }

  bool fetch(ibv_srq* srq, ReceiveRing& ring) const {
    const auto& held = sim::as<sim::Srq>(srq);
    return post_all(
        srq, ops_.post_srq_recv, [&] { return ring.fetch(); },
        [&] { return held.receives.size() < held.attr.max_wr; });
  }

  bool complete(sim::Cq& cq, CompletionRing& ring) {
    const bool busy = !cq.entries.empty();
    while (!cq.entries.empty()) {
      const bool solicited = cq.entries.front().solicited;
      const bool of_send = cq.entries.front().send_slots != 0;
      ibv_wc wc{};
      if (ops_.poll_cq(&cq, 1, &wc) != 1) break;
      if (!cq.ignores_overrun && ring.is_full()) {
        device_.overrun(&cq, wc);
      } else {
        write(cq, ring, wc, {.of_send = of_send, .solicited = solicited});
      }
    }
    if (ring.take_event()) sim::fire(cq);
    return busy;
  }

  void write(const sim::Cq& cq, CompletionRing& ring, const ibv_wc& wc, CqeDetails details) {
    const sim::AdapterState& adapter = device_.turn()->state();
    ibv_qp* qp = adapter.find_qp(wc.qp_num);
    const auto id = RingId::unpack(wc.wr_id);
    QpRings* rings = id ? find(qps_, qp) : nullptr;
    if (id) details.of_send = id->of_send;
    details.wqe_counter = id ? id->counter : count_completion(qp, details.of_send);
    details.timestamp = sim::clock_ticks(adapter.profile, cq.polled_time);
    SendRing::Fetched sent{send_opcode_of(wc), true, {}};
    if (details.of_send && rings != nullptr) sent = rings->sends.fetched(details.wqe_counter);
    // sq_sig_all is the provider's doing, and the adapter goes by the WQE alone.
    if (!sent.signalled && wc.status == IBV_WC_SUCCESS) return;
    if (details.of_send) details.send_opcode = sent.opcode;
    if (!details.of_send && qp != nullptr && qp->srq != nullptr)
      details.srq_number = number_of(sim::as<sim::Srq>(qp->srq));
    Cqe cqe = encode(wc, details);
    if (id && qp != nullptr && has_scattered(wc)) {
      scatter(sim::as<sim::Qp>(qp),
              details.of_send ? std::span{&sent.only_buffer, 1} : receive_buffers(qp, *id), wc,
              ring, cqe);
    }
    ring.write(cqe, {wc, cq.polled_time}, details.solicited);
  }

  static std::uint16_t count_completion(ibv_qp* qp, bool of_send) {
    if (qp == nullptr) return 0;
    auto& part = part_of<QpPart>(sim::as<sim::Qp>(qp));
    return of_send ? part.sends_completed++ : part.receives_completed++;
  }

  std::span<ibv_sge> receive_buffers(ibv_qp* qp, RingId id) {
    if (ReceiveRing* shared = find(srqs_, qp->srq)) return shared->buffers(id.counter);
    QpRings* rings = find(qps_, qp);
    return rings != nullptr ? rings->receives.buffers(id.counter) : std::span<ibv_sge>{};
  }

  void scatter(sim::Qp& qp, std::span<const ibv_sge> buffers, const ibv_wc& wc,
               const CompletionRing& ring, Cqe& cqe) {
    const bool received = wc.opcode == IBV_WC_RECV;
    const QpRings* rings = find<ibv_qp*>(qps_, &qp);
    const InlineScatter wanted = rings != nullptr ? rings->scatter : scatter_of(qp);
    std::span<const std::byte> bytes;
    if (!(received ? wanted.of_receives : wanted.of_responses) ||
        wc.byte_len > cqe.inlined.size() ||
        device_.turn()->memory().gather({received && qp.srq != nullptr ? qp.srq->pd : qp.pd},
                                        buffers, 0, wc.byte_len, bytes) ||
        bytes.size() != wc.byte_len)
      return;
    const std::span room =
        inline_scatter(cqe, bytes.size(), ring.cqe_size(), qp.transport == Transport::dct);
    detail::dma_copy(room, bytes.data());
    // In a CQE, an atomic's result is as it was on the wire.
    if (is_atomic(wc) && std::endian::native == std::endian::little) std::ranges::reverse(room);
  }

  sim::SimulatedBackend& device_;
  const ibv_context* context_;
  ibv_context_ops ops_{};  // Those of the layer below.
  std::map<ibv_qp*, QpRings> qps_;
  std::map<ibv_srq*, ReceiveRing> srqs_;
  std::map<ibv_cq*, CompletionRing> cqs_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  SendDecoder decoder_;
};

}  // namespace verbsim::mlx5
