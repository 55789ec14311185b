#pragma once

#include <cerrno>
#include <cstddef>
#include <functional>
#include <mutex>
#include <span>
#include <type_traits>
#include <utility>
#include <verbsim/check/detail/read_depths.hpp>
#include <verbsim/check/detail/refusal_watch.hpp>
#include <verbsim/check/detail/request_watch.hpp>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/thread_guard.hpp>
#include <verbsim/core/detail/window_binding.hpp>

namespace verbsim::detail {

/// Stands in one context's `ops`, and shows the checker what is posted and polled.
class ContextWatch {
 public:
  using Lock = std::scoped_lock<ThreadGuard>;

  ContextWatch(ibv_context* context, Backend& backend, Inventory& inventory, ThreadGuard& mutex,
               const std::function<bool()>& has_cache)
      : regions(inventory, has_cache),
        requests(inventory, regions, [&backend](ibv_qp* qp) { return is_live(backend, qp); }),
        read_depths(inventory, backend),
        refusals(inventory),
        inventory_(inventory),
        context_(context),
        device_(context->ops),
        mutex_(mutex) {
    ContextTable<ContextWatch*>::set(context, this);
    ibv_context_ops& ops = context->ops;
    ops.post_send = post<&ibv_context_ops::post_send>;
    ops.post_recv = post<&ibv_context_ops::post_recv>;
    ops.post_srq_recv = post<&ibv_context_ops::post_srq_recv>;
    ops.poll_cq = poll;
    if (ops.bind_mw != nullptr && ops.bind_mw != bind_by_posting) ops.bind_mw = bind;
  }
  ContextWatch(const ContextWatch&) = delete;
  ContextWatch& operator=(const ContextWatch&) = delete;
  ~ContextWatch() {
    context_->ops = device_;
    ContextTable<ContextWatch*>::erase(context_);
  }

  /// A rule has refused a post above the checker. The caller holds the mutex.
  template <class Queue, class Wr>
  static void note_refusal(Queue* queue, const Wr& wr, int code) {
    if (ContextWatch* self = ContextTable<ContextWatch*>::find(queue->context))
      self->refusals.posted(queue, &wr, code, &wr);
  }

  RegionWatch regions;
  RequestWatch requests;
  ReadDepths read_depths;
  RefusalWatch refusals;

 private:
  static ContextWatch& of(const ibv_context* context) {
    return *ContextTable<ContextWatch*>::find(context);
  }

  static bool is_live(Backend& backend, ibv_qp* qp) {
    const ibv_qp_state state = backend.state_of(qp);
    return state != IBV_QPS_RESET && state != IBV_QPS_ERR && state != IBV_QPS_SQE;
  }

  template <auto Operation, class Queue, class Wr>
  static int post(Queue* queue, Wr* list, Wr** bad) {
    ContextWatch& self = of(queue->context);
    if (self.inventory_.sees_late_calls && self.inventory_.is_late(queue, "a post")) {
      if (bad != nullptr) *bad = list;
      return EINVAL;
    }
    return self.watch(queue, list, [&]() -> std::pair<int, const Wr*> {
      const int code = (self.device_.*Operation)(queue, list, bad);
      const bool whole =
          bad == nullptr ||
          static_cast<void*>(bad) == static_cast<void*>(ExtendedPosting::whole_or_nothing());
      return {code, whole || code == 0 || *bad == nullptr ? list : *bad};
    });
  }

  static int bind(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* request) {
    ContextWatch& self = of(qp->context);
    ibv_send_wr wr{};
    wr.wr_id = request->wr_id;
    wr.opcode = IBV_WR_BIND_MW;
    wr.send_flags = request->send_flags;
    return self.watch(qp, &wr,
                      [&] { return std::pair{self.device_.bind_mw(qp, window, request), &wr}; });
  }

  /// `pass_on` returns an errno value, and the first request that was refused if that is not 0.
  template <class Queue, class Wr, class PassOn>
  int watch(Queue* queue, const Wr* list, PassOn pass_on) {
    {
      const Lock lock{mutex_};
      for (const Wr* wr = list; wr != nullptr; wr = wr->next) requests.posting(queue, *wr);
    }
    const auto [code, refused] = pass_on();
    const Lock lock{mutex_};
    for (const Wr* wr = refused; code != 0 && wr != nullptr; wr = wr->next)
      requests.refused(queue, *wr);
    refusals.posted(queue, list, code, refused);
    if constexpr (std::is_same_v<Wr, ibv_send_wr>) requests.posted_sends(queue);
    return code;
  }

  static int poll(ibv_cq* cq, int wanted, ibv_wc* into) {
    ContextWatch& self = of(cq->context);
    Inventory& inventory = self.inventory_;
    if (inventory.sees_late_calls) inventory.is_late(cq, "ibv_poll_cq");
    const Inventory::Use use{inventory, self.mutex_, cq};
    const int count = self.device_.poll_cq(cq, wanted, into);
    if (count < 0) return count;
    const Lock lock{use.mutex()};
    // Another thread may have destroyed the CQ meanwhile, or closed its context.
    if (count == 0 && (inventory.serial_of(cq) == 0 || !self.refusals.is_watching())) return 0;
    for (const ibv_wc& wc : std::span{into, static_cast<std::size_t>(count)}) {
      self.requests.polled(cq, wc);
      self.read_depths.polled(wc);
    }
    self.refusals.polled(cq, count, [&] { return !self.requests.awaits_completion(cq); });
    return count;
  }

  Inventory& inventory_;
  ibv_context* context_;
  ibv_context_ops device_;
  ThreadGuard& mutex_;
};

}  // namespace verbsim::detail
