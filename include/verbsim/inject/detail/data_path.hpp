#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>
#include <verbsim/check/detail/context_watch.hpp>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/fast_paths.hpp>
#include <verbsim/core/detail/preemption.hpp>
#include <verbsim/core/detail/ring_access.hpp>
#include <verbsim/inject/detail/injection.hpp>
#include <verbsim/inject/detail/one_at_a_time.hpp>

namespace verbsim::detail {

/// Stands in one context's `ops`, and shows the inline calls of verbs.h to the effects.
class DataPath {
 public:
  DataPath(Injection& injection, const Caller& caller, ibv_context* context)
      : rules_(injection.rules),
        mutex_(injection.mutex),
        caller_(caller),
        context_(context),
        ops_(&context->ops),
        device_(context->ops) {}
  DataPath(const DataPath&) = delete;
  DataPath& operator=(const DataPath&) = delete;
  ~DataPath() {
    context_->ops = device_;
    ContextTable<DataPath*>::erase(context_);
  }

  [[nodiscard]] ibv_context* context() const { return context_; }

  void move_ops(ibv_context_ops& to) { ops_ = &(to = *ops_); }

  /// On the simulator it stays out until a rule needs it. A real device may be in use by other
  /// threads when a rule comes, so there it stands in from the start.
  void follow_rules() {
    if (intercepting_) return;
    if (caller_.device.is_emulation() || !uses_fast_paths || Preemption::hook != nullptr ||
        has_work()) {
      intercept();
    }
  }

 private:
  using Lock = std::scoped_lock<ThreadGuard>;

  /// Another thread may run before and after the call, and may even close the context.
  template <class Call>
  static int with_path(const ibv_context* context, int if_closed, Call call) {
    Preemption::point();
    const DataPath* path = ContextTable<DataPath*>::find(context);
    const int result = path != nullptr ? call(*path) : if_closed;
    Preemption::point();
    return result;
  }

  [[nodiscard]] bool has_work() const {
    return rules_.discovery() != nullptr || rules_.any([this](const ArmedRule& rule) {
      const ActsOn where = row_of(rule.spec.kind).acts_on;
      return (where == ActsOn::data_path || where == ActsOn::adapter) &&
             rule.spec.host.value_or(caller_.process.host) == caller_.process.host;
    });
  }

  void intercept() {
    intercepting_ = true;
    ContextTable<DataPath*>::set(context_, this);
    ibv_context_ops& ops = *ops_;
    ops.post_recv = [](ibv_qp* qp, ibv_recv_wr* list, ibv_recv_wr** bad) {
      return with_path(qp->context, EBADF, [&](const DataPath& path) {
        return path.post_receives(qp, qp->qp_num, path.device_.post_recv, list, bad);
      });
    };
    ops.post_srq_recv = [](ibv_srq* srq, ibv_recv_wr* list, ibv_recv_wr** bad) {
      return with_path(srq->context, EBADF, [&](const DataPath& path) {
        return path.post_receives(srq, 0, path.device_.post_srq_recv, list, bad);
      });
    };
    ops.poll_cq = [](ibv_cq* cq, int wanted, ibv_wc* into) {
      return with_path(cq->context, -EBADF,
                       [&](const DataPath& path) { return path.poll(cq, wanted, into); });
    };
    ops.post_send = [](ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) {
      return with_path(qp->context, EBADF,
                       [&](const DataPath& path) { return path.post_sends(qp, list, bad); });
    };
    ops.req_notify_cq = [](ibv_cq* cq, int solicited_only) {
      return with_path(cq->context, EBADF, [&](const DataPath& path) {
        const int code = path.refusal("ibv_req_notify_cq");
        return code != 0 ? code : path.device_.req_notify_cq(cq, solicited_only);
      });
    };
  }

  [[nodiscard]] int refusal(std::string_view call) const {
    const Lock lock{mutex_};
    caller_.context(context_);
    if (rules_.effects().empty() || RingAccess::now()) return 0;
    return rules_.run(&Effect::on_call, caller_, caller_.site(call));
  }

  /// `post` lets effects edit the requests, and then posts all of them or none.
  template <class Queue, class Wr, class Post>
  int post_under_rules(Queue* queue, std::span<Request<Wr>> requests, Post post) const {
    if (const int code = refusal(requests.front().site.call)) {
      ContextWatch::note_refusal(queue, requests.front().wr, code);
      return code;
    }
    for (const Request<Wr>& request : requests) {
      const int code = RingAccess::now() ? 0 : rules_.run(&Effect::admit_post, request.site);
      if (code == 0) continue;
      ContextWatch::note_refusal(queue, requests.front().wr, code);
      // Hardware drains a queue while its program retries the post.
      caller_.backend.yield();
      return code;
    }
    const int code = post();
    for (const Request<Wr>& request : requests) {
      for (const auto& tell : request.on_posted) tell(code);
      if (code != 0) rules_.run(&Effect::on_device_refusal, request.site);
    }
    return code;
  }

  template <class Queue>
  int post_receives(Queue* queue, std::uint32_t qp,
                    int (*post)(Queue*, ibv_recv_wr*, ibv_recv_wr**), ibv_recv_wr* list,
                    ibv_recv_wr** bad) const {
    const Lock lock{mutex_};
    return one_at_a_time(list, bad, [&](const ibv_recv_wr& wr) {
      Request<ibv_recv_wr> request{wr, caller_.site(receive_call(qp), qp)};
      return post_under_rules(queue, std::span{&request, 1}, [&] {
        rules_.run(&Effect::edit_receive, context_, queue, request);
        ibv_recv_wr* refused = nullptr;
        return post(queue, &request.wr, &refused);
      });
    });
  }

  /// An actor that has been ended is unwound from its next wait.
  [[nodiscard]] int stop_running() const {
    caller_.backend.yield();
    return EIO;
  }

  int post_together(ibv_qp* qp, std::span<Request<ibv_send_wr>> requests, ibv_send_wr** bad) const {
    return post_under_rules(qp, requests, [&] {
      for (std::size_t i = 0; i < requests.size(); ++i) {
        rules_.run(&Effect::on_send, caller_, *qp, requests[i].site);
        if (caller_.process.ended) return stop_running();
        rules_.run(&Effect::edit_send, caller_, *qp, requests[i]);
        if (i != 0) requests[i - 1].wr.next = &requests[i].wr;
      }
      return device_.post_send(qp, &requests.front().wr, bad);
    });
  }

  int post_sends(ibv_qp* qp, ibv_send_wr* list, ibv_send_wr** bad) const {
    const Lock lock{mutex_};
    if (list == nullptr || !has_work()) return device_.post_send(qp, list, bad);
    if (bad == ExtendedPosting::whole_or_nothing()) {
      std::vector<Request<ibv_send_wr>> batch;
      for (; list != nullptr; list = list->next) batch.push_back({*list, caller_.site(*qp, *list)});
      return post_together(qp, batch, bad);
    }
    return one_at_a_time(list, bad, [&](const ibv_send_wr& wr) {
      Request<ibv_send_wr> request{wr, caller_.site(*qp, wr)};
      ibv_send_wr* refused = nullptr;
      return post_together(qp, {&request, 1}, &refused);
    });
  }

  int poll(ibv_cq* cq, int wanted, ibv_wc* into) const {
    if (const int code = refusal("ibv_poll_cq")) return -code;
    // An empty poll must mean an empty queue, even if a whole batch is lost.
    for (;;) {
      const int count = device_.poll_cq(cq, wanted, into);
      if (count <= 0) return count;
      if (const int kept = examine(cq, {into, static_cast<std::size_t>(count)})) return kept;
    }
  }

  /// Moves the completions that are delivered to the front, and returns their number.
  int examine(ibv_cq* cq, std::span<ibv_wc> polled) const {
    const Lock lock{mutex_};
    std::size_t kept = 0;
    for (ibv_wc& wc : polled) {
      Effect::Fate fate = Effect::Fate::delivered;
      for (Effect* effect : rules_.effects())
        fate = std::max(fate, effect->on_completion(caller_, cq, wc));
      if (fate == Effect::Fate::lost_with_its_cq) break;
      if (fate == Effect::Fate::delivered) polled[kept++] = wc;
    }
    return static_cast<int>(kept);
  }

  RuleSet& rules_;
  ThreadGuard& mutex_;
  const Caller& caller_;
  ibv_context* context_;
  ibv_context_ops* ops_;
  ibv_context_ops device_;
  bool intercepting_ = false;
};

}  // namespace verbsim::detail
