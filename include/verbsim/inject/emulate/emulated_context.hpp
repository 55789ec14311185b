#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/inject/detail/one_at_a_time.hpp>
#include <verbsim/inject/emulate/added_events.hpp>
#include <verbsim/inject/emulate/emulation.hpp>
#include <verbsim/inject/emulate/send_emulator.hpp>
#include <verbsim/inject/emulate/status_translator.hpp>

namespace verbsim::detail {

/// One context of a real device, made to obey the model. It stands in the context's `ops`, and adds
/// the events and completions that the device cannot be made to give.
class EmulatedContext {
 public:
  /// Throws std::system_error.
  EmulatedContext(const Emulation& emulation, ibv_context* context, Profiles profiles)
      : emulation_(emulation),
        caller_(emulation.caller),
        context_(context),
        device_(context->ops),
        profiles_(profiles),
        statuses_(caller_.process.cluster.has_doubtful_keys, profiles),
        adds_last_wqe_(profiles.actual != nullptr && !profiles.actual->raises_qp_events &&
                       profiles.model().raises_qp_events) {
    follow_rules();
    caller_.process.open(
        context, 0, caller_.backend.now(),
        {[this](const model::AdapterEvent& event) { raise(event); }, [this] { reschedule(); }});
    intercept();
  }
  EmulatedContext(const EmulatedContext&) = delete;
  EmulatedContext& operator=(const EmulatedContext&) = delete;
  ~EmulatedContext() {
    caller_.process.contexts.erase(context_);
    context_->ops = device_;
    ContextTable<EmulatedContext*>::erase(context_);
  }

  [[nodiscard]] const Profiles& profiles() const { return profiles_; }
  AddedEvents* events() { return events_ ? &*events_ : nullptr; }

  /// The program may take `async_fd` before there is an event, so it is replaced early.
  void follow_rules() {
    const auto raises = [](const ArmedRule& rule) {
      return row_of(rule.spec.kind).traits.raises_events;
    };
    if (adds_last_wqe_ || emulation_.injection.rules.any(raises)) added();
  }

  /// Makes `async_fd` readable when the model next changes.
  void reschedule() {
    const Duration next = caller_.process.contexts.at(context_).adapter.next_change();
    if (events_ || next != forever) added().set_alarm(next, [this] { caller_.context(context_); });
  }

  template <class Call>
  auto with_device_fd(Call call) {
    return events_ ? events_->with_device_fd(call) : call();
  }

  void registered(const ibv_mr* mr, unsigned access) { statuses_.registered(mr, access); }
  [[nodiscard]] unsigned access_of(std::uint32_t key) const { return statuses_.access_of(key); }
  void deregistered(std::uint32_t key) {
    statuses_.deregistered(
        key, std::ranges::any_of(qps_, [](const auto& entry) { return !entry.second->failed(); }));
  }

  /// Shared, since another actor may destroy the QP while its emulator waits.
  [[nodiscard]] std::shared_ptr<SendEmulator> find_qp(std::uint32_t number) const {
    const auto found = qps_.find(number);
    return found != qps_.end() ? found->second : nullptr;
  }

  void created(ibv_qp* qp, const ibv_qp_init_attr& attr) {
    qps_[qp->qp_num] =
        std::make_shared<SendEmulator>(emulation_, profiles_, qp, attr, device_.post_send);
  }

  void modified(const ibv_qp* qp, const ibv_qp_attr& attr, int mask) {
    if (const auto sends = find_qp(qp->qp_num)) {
      sends->modified(attr, mask);
      follow_up(*sends);
    }
  }

  /// So that no rule acts on a QP while it is being destroyed. Null for a second handle of one.
  std::shared_ptr<SendEmulator> withdraw(const ibv_qp* qp) {
    auto sends = find_qp(qp->qp_num);
    if (!sends || sends->qp() != qp) return nullptr;
    qps_.erase(qp->qp_num);
    return sends;
  }
  void put_back(const std::shared_ptr<SendEmulator>& sends) {
    if (sends) qps_[sends->qp()->qp_num] = sends;
  }

  /// The pointer only identifies the QP or CQ, which is gone.
  void destroyed(const void* object) {
    ready_.erase(object);
    overrun_.erase(object);
    if (events_) events_->forget(object);
  }

  [[nodiscard]] bool holds_completions(const ibv_cq* cq) const {
    const auto found = ready_.find(cq);
    return found != ready_.end() && !found->second.empty();
  }

  /// As `model::Device::overrun`.
  bool overrun(ibv_cq* cq, const ibv_wc& lost) {
    const Profile& profile = profiles_.model();
    added().raise({.element = {.cq = cq}, .event_type = IBV_EVENT_CQ_ERR});
    const auto owner = find_qp(lost.qp_num);
    if (owner && model::is_good_receive(lost) && lost_receive_fails_its_qp(profile))
      fail(owner->qp());
    if (profile.survives_cq_overrun) return true;
    overrun_.insert(cq);
    ready_.erase(cq);
    for (const auto& sends : all_qps()) {
      ibv_qp* qp = sends->qp();
      if (qp->send_cq != cq && qp->recv_cq != cq) continue;
      if (profile.raises_qp_events)
        added().raise({.element = {.qp = qp}, .event_type = IBV_EVENT_QP_FATAL});
      fail(qp);
    }
    return false;
  }

 private:
  using Lock = std::scoped_lock<ThreadGuard>;

  static EmulatedContext& of(const ibv_context* context) {
    return *ContextTable<EmulatedContext*>::find(context);
  }

  void intercept() {
    ContextTable<EmulatedContext*>::set(context_, this);
    ibv_context_ops& ops = context_->ops;
    ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad) {
      return of(qp->context).watch(qp->pd, list).post_recv(qp, list, bad);
    };
    ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad) {
      return of(srq->context).watch(srq->pd, list).post_srq_recv(srq, list, bad);
    };
    ops.poll_cq = [](ibv_cq* cq, int wanted, ibv_wc* into) {
      return of(cq->context).poll(cq, wanted, into);
    };
    ops.post_send = [](ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
      return of(qp->context).post_sends(qp, list, bad);
    };
  }

  AddedEvents& added() { return events_ ? *events_ : events_.emplace(caller_.backend, context_); }

  [[nodiscard]] std::vector<std::shared_ptr<SendEmulator>> all_qps() const {
    std::vector<std::shared_ptr<SendEmulator>> all;
    all.reserve(qps_.size());
    for (const auto& [number, sends] : qps_) all.push_back(sends);
    return all;
  }

  void raise(const model::AdapterEvent& event) {
    if (!event.ends_process()) added().raise(event.native());
    for (const auto& sends : all_qps()) {
      if (event.type == IBV_EVENT_DEVICE_FATAL) fail(sends->qp());
      if (sends->view().loses_gid_by(event)) sends->lose_gid();
    }
  }

  void fail(ibv_qp* qp) {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    if (caller_.backend.state_of(qp) != IBV_QPS_RESET &&
        caller_.backend.modify_qp(qp, &attr, IBV_QP_STATE) == 0)
      modified(qp, attr, IBV_QP_STATE);
  }

  /// Notes the keys of receives, and returns the operations that post them.
  const ibv_context_ops& watch(const ibv_pd* pd, const ibv_recv_wr* list) {
    const Lock lock{emulation_.injection.mutex};
    for (; list != nullptr; list = list->next) statuses_.posted(pd, *list);
    return device_;
  }

  int post_sends(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
    const Lock lock{emulation_.injection.mutex};
    caller_.context(context_);
    const auto sends = find_qp(qp->qp_num);
    if (!sends) return device_.post_send(qp, list, bad);
    const int code = one_at_a_time(list, bad, [&](const ibv_send_wr& wr) {
      if (emulation_.on_request) emulation_.on_request();
      if ((wr.send_flags & IBV_SEND_INLINE) == 0) statuses_.posted(*qp, wr);
      const int refused = sends->post(wr);
      if (refused != 0) emulation_.note_refusal("ibv_post_send", refused, qp->qp_num);
      return refused;
    });
    follow_up(*sends);
    return code;
  }

  int poll(ibv_cq* cq, int wanted, ibv_wc* into) {
    std::unique_lock lock{emulation_.injection.mutex};
    // A batch may be all the emulation's own, but an empty poll must mean an empty queue.
    while (!holds_completions(cq)) {
      const int count = device_.poll_cq(cq, wanted, into);
      if (count <= 0) {
        lock.unlock();
        caller_.backend.yield();
        return count;
      }
      for (const ibv_wc& wc : std::span{into, static_cast<std::size_t>(count)}) examine(cq, wc);
    }
    std::deque<ibv_wc>& ready = ready_[cq];
    const int count = std::min(wanted, static_cast<int>(ready.size()));
    std::copy_n(ready.begin(), count, into);
    ready.erase(ready.begin(), ready.begin() + count);
    for (const ibv_wc& wc : std::span{into, static_cast<std::size_t>(count)}) {
      if (wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR) continue;
      caller_.note(Traced::completion, wc.qp_num, name(wc.status),
                   fmt::format("vendor code {:#x}", wc.vendor_err));
    }
    return count;
  }

  void examine(ibv_cq* cq, ibv_wc wc) {
    if (overrun_.contains(cq)) return;
    if (wc.status != IBV_WC_SUCCESS) statuses_.translate(wc);
    const auto sends = find_qp(wc.qp_num);
    if (sends) sends->filter(wc, cq, ready_[cq]);
    if (wc.wr_id != SendEmulator::token()) ready_[cq].push_back(wc);
    if (sends) follow_up(*sends);
  }

  void follow_up(SendEmulator& sends) {
    sends.advance();
    if (adds_last_wqe_ && sends.qp()->srq != nullptr && sends.newly_failed())
      added().raise({.element = {.qp = sends.qp()}, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED});
  }

  const Emulation& emulation_;
  const Caller& caller_;
  ibv_context* context_;
  ibv_context_ops device_;
  Profiles profiles_;
  StatusTranslator statuses_;
  bool adds_last_wqe_;
  std::optional<AddedEvents> events_;
  std::set<const void*> overrun_;
  std::map<std::uint32_t, std::shared_ptr<SendEmulator>> qps_;
  std::unordered_map<const void*, std::deque<ibv_wc>> ready_;
};

}  // namespace verbsim::detail
