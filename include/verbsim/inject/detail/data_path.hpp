#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>

#include <fmt/format.h>
#include <unistd.h>
#include <csignal>
#include <cstddef>
#include <functional>
#include <set>
#include <span>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/fast_paths.hpp>
#include <verbsim/inject/detail/added_events.hpp>
#include <verbsim/inject/detail/bad_keys.hpp>
#include <verbsim/inject/detail/call_faults.hpp>
#include <verbsim/inject/detail/call_names.hpp>
#include <verbsim/inject/detail/full_queues.hpp>
#include <verbsim/inject/detail/incidents.hpp>
#include <verbsim/inject/detail/process.hpp>
#include <verbsim/inject/detail/send_emulator.hpp>
#include <verbsim/inject/detail/short_receives.hpp>
#include <verbsim/inject/detail/status_translator.hpp>

namespace verbsim::detail {

/// Stands in one context's `ops`, between the inline calls of verbs.h and the device.
/// On the simulated fabric it stays out until a rule needs it.
class DataPath {
 public:
  DataPath(const InjectedProcess& process, ibv_context* context, Persona persona)
      : process_(process),
        book_(*process.book),
        context_(context),
        device_(context->ops),
        persona_(persona),
        receives_(process),
        statuses_(book_, persona),
        incidents_(process, context,
                   {.raise = [this](const ibv_async_event& event) { added().raise(event); },
                    .fail = [this](ibv_qp* qp) { fail(qp); },
                    .set_alarm =
                        [this](Duration when, std::function<void()> ring) {
                          added().set_alarm(when, std::move(ring));
                        }}) {
    const bool silent = persona.actual != nullptr && !persona.actual->raises_qp_events;
    adds_last_wqe_ = silent && persona.model().raises_qp_events;
    // Now, since the program may take `async_fd` before there is an event.
    if (adds_last_wqe_ || book_.has_any(incident_kinds | kinds({Kind::cq_overrun}))) added();
    catch_up();
  }
  DataPath(const DataPath&) = delete;
  DataPath& operator=(const DataPath&) = delete;
  ~DataPath() {
    context_->ops = device_;
    ContextTable<DataPath*>::erase(context_);
  }

  [[nodiscard]] const Persona& persona() const { return persona_; }
  AddedEvents* events() { return events_ ? &*events_ : nullptr; }

  template <class Call>
  auto with_device_fd(Call call) {
    return events_ ? events_->with_device_fd(call) : call();
  }

  Incidents& incidents() { return incidents_; }

  /// With the rules, and with what they have done meanwhile.
  void catch_up() {
    if (!intercepting_ && is_needed()) intercept();
    incidents_.catch_up();
  }

  void registered(const ibv_mr* mr, unsigned access) { statuses_.registered(mr, access); }
  [[nodiscard]] unsigned access_of(std::uint32_t key) const { return statuses_.access_of(key); }
  void deregistered(std::uint32_t key) {
    statuses_.deregistered(
        key, std::ranges::any_of(qps_, [](const auto& entry) { return !entry.second->failed(); }));
  }

  void created(ibv_qp* qp, const ibv_qp_init_attr& attr) {
    if (book_.owns_wire) return;
    qps_[qp->qp_num] =
        std::make_shared<SendEmulator>(process_, persona_, qp, attr, device_.post_send);
  }

  void modified(ibv_qp* qp, const ibv_qp_attr& attr, int mask) {
    if ((mask & IBV_QP_STATE) != 0 && attr.qp_state == IBV_QPS_RESET) receives_.abandon(qp);
    if (const auto sends = emulator(qp->qp_num)) {
      sends->modified(attr, mask);
      follow_up(*sends);
    }
  }

  /// The pointer only identifies the object, which is gone.
  void destroyed_qp(ibv_qp* qp, std::uint32_t number) {
    receives_.abandon(qp);
    if (events_) events_->forget(qp);
    qps_.erase(number);
  }
  void destroyed_srq(const ibv_srq* srq) { receives_.abandon(srq); }
  void destroyed_cq(const ibv_cq* cq) {
    ready_.erase(cq);
    overrun_.erase(cq);
    if (events_) events_->forget(cq);
  }

  [[nodiscard]] bool holds_completions(const ibv_cq* cq) const {
    const auto found = ready_.find(cq);
    return found != ready_.end() && !found->second.empty();
  }

 private:
  static DataPath& of(const ibv_context* context) {
    return *ContextTable<DataPath*>::find(context);
  }

  [[nodiscard]] bool is_needed() const {
    const auto needs_it = [this](const ArmedRule& rule) {
      return rule.active && contains(data_path_kinds, rule.spec.kind) &&
             rule.spec.host.value_or(process_.host) == process_.host;
    };
    return !book_.owns_wire || book_.survey || !uses_fast_paths ||
           std::ranges::any_of(book_.rules, needs_it);
  }

  void intercept() {
    intercepting_ = true;
    ContextTable<DataPath*>::set(context_, this);
    ibv_context_ops& ops = context_->ops;
    ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad) {
      DataPath& path = of(qp->context);
      return path.post_receives(qp, qp->qp_num, path.device_.post_recv, list, bad);
    };
    ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad) {
      DataPath& path = of(srq->context);
      return path.post_receives(srq, 0, path.device_.post_srq_recv, list, bad);
    };
    ops.poll_cq = [](ibv_cq* cq, int wanted, ibv_wc* into) {
      return of(cq->context).poll(cq, wanted, into);
    };
    ops.post_send = [](ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
      return of(qp->context).post_sends(qp, list, bad);
    };
    ops.req_notify_cq = [](ibv_cq* cq, int solicited_only) {
      DataPath& path = of(cq->context);
      const std::scoped_lock lock{path.book_.mutex};
      const int code = data_path_error(path.process_, "ibv_req_notify_cq");
      return code != 0 ? code : path.device_.req_notify_cq(cq, solicited_only);
    };
  }

  AddedEvents& added() { return events_ ? *events_ : events_.emplace(*process_.inner, context_); }

  void fail(ibv_qp* qp) {
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    if (process_.inner->state_of(qp) != IBV_QPS_RESET &&
        process_.inner->modify_qp(qp, &attr, IBV_QP_STATE) == 0)
      modified(qp, attr, IBV_QP_STATE);
  }

  /// Whether the completion is lost, as all are from the one that a `cq-overrun` rule picks.
  bool overruns(ibv_cq* cq, const ibv_wc& wc) {
    if (overrun_.contains(cq)) return true;
    if (!book_.has(Kind::cq_overrun)) return false;
    const Site site = process_.site(wc.qp_num);
    ArmedRule* rule = book_.first_triggered(Kind::cq_overrun, site);
    if (rule == nullptr) return false;
    book_.fire(*rule, site, true, "the CQ has no room for a completion");
    overrun_.insert(cq);
    added().raise({.element = {.cq = cq}, .event_type = IBV_EVENT_CQ_ERR});
    for (const KnownQp* known : process_.qps_of(context_)) {
      ibv_qp* qp = known->native;
      if (qp->send_cq != cq && qp->recv_cq != cq) continue;
      if (persona_.model().raises_qp_events)
        added().raise({.element = {.qp = qp}, .event_type = IBV_EVENT_QP_FATAL});
      fail(qp);
    }
    return true;
  }

  std::shared_ptr<SendEmulator> emulator(std::uint32_t number) {
    const auto found = qps_.find(number);
    return found != qps_.end() ? found->second : nullptr;
  }

  template <class Wr, class Post>
  static int one_at_a_time(Wr* list, Wr** bad, Post post) {
    for (; list != nullptr; list = list->next) {
      Wr single = *list;
      single.next = nullptr;
      if (const int code = post(single)) {
        if (bad != nullptr) *bad = list;
        return code;
      }
    }
    return 0;
  }

  template <class Queue>
  int post_receives(Queue* queue, std::uint32_t qp,
                    int (*post)(Queue*, ibv_recv_wr*, ibv_recv_wr**), ibv_recv_wr* list,
                    ibv_recv_wr** bad) {
    const std::scoped_lock lock{book_.mutex};
    return one_at_a_time(list, bad, [&](const ibv_recv_wr& wr) {
      if (const int code = data_path_error(process_, receive_call(qp))) return code;
      statuses_.posted(queue->pd, wr);
      return full_.post(qp, wr, [&] {
        return receives_.post(queue, qp, wr, [&](ibv_recv_wr& actual) {
          ibv_recv_wr* refused = nullptr;
          return post(queue, &actual, &refused);
        });
      });
    });
  }

  void count(const ibv_qp& qp, const ibv_send_wr& wr) {
    incidents_.count(qp, wr);
    if (!book_.survey && !book_.has(Kind::kill)) return;
    const Site site = process_.site(qp.qp_num, wr);
    if (ArmedRule* rule = book_.first_triggered(Kind::kill, site)) {
      book_.fire(*rule, site, false, "the process is killed");
      kill(getpid(), SIGKILL);
    }
    const KnownQp* known = book_.find_qp(index_of(site.host), qp.qp_num);
    if (book_.survey && known != nullptr)
      book_.survey->request(site, qp, wr, known->waits_forever_for_receives);
  }

  /// `post` takes the whole of `list`, or none of it.
  template <class Post>
  int post_under_rules(const ibv_qp& qp, ibv_send_wr& list, Post post) {
    if (const int code = data_path_error(process_, "ibv_post_send")) return code;
    return full_.post(qp.qp_num, list, [&] {
      for (const ibv_send_wr* wr = &list; wr != nullptr; wr = wr->next) count(qp, *wr);
      if (!BadKeys::wanted(book_)) return post(list);
      BadKeys spoiled{process_, qp, &list};
      const int code = post(spoiled.list());
      spoiled.posted(code);
      return code;
    });
  }

  int post_sends(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
    const std::scoped_lock lock{book_.mutex};
    incidents_.catch_up();
    const auto sends = emulator(qp->qp_num);
    const auto post_one = [&](ibv_send_wr& wr) {
      if (book_.on_request) book_.on_request();
      if ((wr.send_flags & IBV_SEND_INLINE) == 0) statuses_.posted(*qp, wr);
      ibv_send_wr* refused = nullptr;
      const int code = sends ? sends->post(wr) : device_.post_send(qp, &wr, &refused);
      if (code != 0) process_.note_refusal("ibv_post_send", code, qp->qp_num);
      return code;
    };
    // The simulator takes a list whole or not at all by itself.
    const auto post_batch = [&](ibv_send_wr& batch) {
      return sends ? one_at_a_time(&batch, bad, post_one) : device_.post_send(qp, &batch, bad);
    };
    const int code = bad == ExtendedPosting::whole_or_nothing()
                         ? post_under_rules(*qp, *list, post_batch)
                         : one_at_a_time(list, bad, [&](ibv_send_wr& wr) {
                             return post_under_rules(*qp, wr, post_one);
                           });
    if (sends) follow_up(*sends);
    return code;
  }

  int poll(ibv_cq* cq, int wanted, ibv_wc* into) {
    std::unique_lock lock{book_.mutex};
    if (const int code = data_path_error(process_, "ibv_poll_cq")) return -code;
    incidents_.catch_up();
    // A batch may be all the injector's own, but an empty poll must mean an empty queue.
    while (!holds_completions(cq)) {
      const int count = device_.poll_cq(cq, wanted, into);
      if (count <= 0) {
        lock.unlock();
        if (!book_.owns_wire) process_.inner->yield();
        return count;
      }
      for (const ibv_wc& wc : std::span{into, static_cast<std::size_t>(count)}) examine(cq, wc);
    }
    std::deque<ibv_wc>& ready = ready_[cq];
    const int count = std::min(wanted, static_cast<int>(ready.size()));
    std::copy_n(ready.begin(), count, into);
    ready.erase(ready.begin(), ready.begin() + count);
    for (const ibv_wc& wc : std::span{into, static_cast<std::size_t>(count)}) {
      if (book_.owns_wire || wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR)
        continue;
      process_.note(Traced::completion, wc.qp_num, name(wc.status),
                    fmt::format("vendor code {:#x}", wc.vendor_err));
    }
    return count;
  }

  void examine(ibv_cq* cq, ibv_wc wc) {
    if (overruns(cq, wc)) return;
    receives_.restore(wc, persona_.model());
    if (wc.status != IBV_WC_SUCCESS) statuses_.translate(wc);
    const auto sends = emulator(wc.qp_num);
    if (sends) sends->filter(wc, cq, ready_[cq]);
    if (wc.wr_id != SendEmulator::token()) ready_[cq].push_back(wc);
    if (sends) follow_up(*sends);
  }

  void follow_up(SendEmulator& sends) {
    sends.advance();
    if (adds_last_wqe_ && sends.qp()->srq != nullptr && sends.newly_failed())
      added().raise({.element = {.qp = sends.qp()}, .event_type = IBV_EVENT_QP_LAST_WQE_REACHED});
  }

  const InjectedProcess& process_;
  RuleBook& book_;
  ibv_context* context_;
  ibv_context_ops device_;
  Persona persona_;
  ShortReceives receives_;
  FullQueues full_{process_};
  StatusTranslator statuses_;
  std::optional<AddedEvents> events_;
  Incidents incidents_;
  bool intercepting_ = false;
  bool adds_last_wqe_ = false;
  std::set<const ibv_cq*> overrun_;
  std::unordered_map<std::uint32_t, std::shared_ptr<SendEmulator>> qps_;
  std::unordered_map<const ibv_cq*, std::deque<ibv_wc>> ready_;
};

}  // namespace verbsim::detail
