#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <list>
#include <string_view>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/device/adapter.hpp>

namespace verbsim::detail::sim {

/// The verbs of one process on a simulated adapter. A wire adds the clock and the waiting.
class SimulatedBackend : public Backend, protected Owner {
 public:
  std::vector<ibv_device*> devices() override { return {adapter().device()}; }

  ibv_context* open_device(ibv_device* device) override {
    Context& opened = contexts_.emplace_back();
    opened.owner = this;
    opened.sz = sizeof(verbs_context);
    ibv_context& context = opened.context;
    context.device = device;
    context.cmd_fd = context.async_fd = -1;
    context.num_comp_vectors = 1;
    context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
    context.ops.post_send = post<Qp, ibv_qp, ibv_send_wr>;
    context.ops.post_recv = post<Qp, ibv_qp, ibv_recv_wr>;
    context.ops.post_srq_recv = post<Srq, ibv_srq, ibv_recv_wr>;
    context.ops.poll_cq = poll_cq;
    context.ops.req_notify_cq = req_notify_cq;
    return &context;
  }

  int close_device(ibv_context* context) override {
    resources().release_all(context);
    contexts_.remove_if([context](const Context& open) { return &open.context == context; });
    return 0;
  }

  int query_device(ibv_context* /*context*/, ibv_device_attr* attr) override {
    *attr = sim::query_device(adapter().state());
    return 0;
  }
  int query_port(ibv_context* /*context*/, std::uint8_t port, ibv_port_attr* attr) override {
    return sim::query_port(adapter().state(), port, *attr);
  }
  int query_gid(ibv_context* /*context*/, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    return sim::query_gid(adapter().state(), port, index, *entry);
  }

  ibv_pd* alloc_pd(ibv_context* context) override { return resources().alloc_pd(context); }
  int dealloc_pd(ibv_pd* pd) override { return resources().dealloc_pd(as<Pd>(pd)); }
  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, unsigned access) override {
    return resources().reg_mr(as<Pd>(pd), address, length, access);
  }
  int dereg_mr(ibv_mr* mr) override { return resources().dereg_mr(as<Mr>(mr)); }

  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    return resources().create_channel(context);
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    return resources().destroy_channel(as<Channel>(channel));
  }
  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return resources().create_cq(context, entries, cq_context, channel, vector);
  }
  int destroy_cq(ibv_cq* native) override {
    Cq& cq = as<Cq>(native);
    if (cq.users == 0) {
      await_acks(cq.notifications_taken, cq.comp_events_completed);
      await_acks(cq.events_taken, cq.async_events_completed);
    }
    return resources().destroy_cq(cq);
  }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return resources().create_srq(as<Pd>(pd), *attr);
  }
  int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) override {
    return resources().modify_srq(as<Srq>(srq), *attr, mask);
  }
  int destroy_srq(ibv_srq* srq) override {
    if (as<Srq>(srq).users == 0) await_acks(as<Srq>(srq).events_taken, srq->events_completed);
    return resources().destroy_srq(as<Srq>(srq));
  }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return resources().create_qp(as<Pd>(pd), *attr);
  }
  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    return adapter().modify(as<Qp>(qp), *attr, mask);
  }
  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init) override {
    // Programs spin on a QP's state as they do on a CQ.
    yield();
    sim::query_qp(as<Qp>(qp), *attr, *init);
    qp->state = attr->qp_state;
    return 0;
  }
  int destroy_qp(ibv_qp* qp) override {
    await_acks(as<Qp>(qp).events_taken, qp->events_completed);
    return resources().destroy_qp(as<Qp>(qp));
  }

  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    return resources().create_ah(as<Pd>(pd), *attr);
  }
  int destroy_ah(ibv_ah* ah) override { return resources().destroy_ah(as<Ah>(ah)); }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    Ring<ibv_cq*>& fired = as<Channel>(channel).fired;
    if (fired.empty()) return EAGAIN;
    *cq = fired.front();
    *cq_context = (*cq)->cq_context;
    fired.pop_front();
    ++as<Cq>(*cq).notifications_taken;
    return 0;
  }
  void ack_cq_events(ibv_cq* cq, unsigned count) override {
    cq->comp_events_completed += count;
    notify();
  }

  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    Ring<ibv_async_event>& events = context_of(context).events;
    if (events.empty()) return EAGAIN;
    *event = events.front();
    events.pop_front();
    if (const EventCounts counts = counts_for(*event); counts.taken != nullptr) ++*counts.taken;
    return 0;
  }
  void ack_async_event(ibv_async_event* event) override {
    if (const EventCounts counts = counts_for(*event); counts.acked != nullptr) ++*counts.acked;
    notify();
  }

  Memlock memlock() override { return {}; }
  const Profile* profile(ibv_context* /*context*/) override { return &adapter().state().profile; }

 protected:
  virtual Adapter& adapter() = 0;
  /// Work was posted, which may have started a timer.
  virtual void posted() = 0;
  /// Blocks until the next `notify`.
  virtual void await_notice(std::string_view waiting_for) = 0;

  /// For the destructor of the class that implements `adapter`.
  void close_all() {
    while (!contexts_.empty()) SimulatedBackend::close_device(&contexts_.front().context);
  }

  static Readable readable(const WaitFor& what) {
    return {.event = what.event != nullptr && !context_of(what.event).events.empty(),
            .channel = what.channel != nullptr && !as<Channel>(what.channel).fired.empty()};
  }

 private:
  struct EventCounts {
    std::uint32_t* taken = nullptr;
    std::uint32_t* acked = nullptr;
  };

  static EventCounts counts_for(const ibv_async_event& event) {
    const auto& element = event.element;
    if (concerns_a_qp(event.event_type)) {
      return {&as<Qp>(element.qp).events_taken, &element.qp->events_completed};
    }
    if (event.event_type == IBV_EVENT_CQ_ERR) {
      return {&as<Cq>(element.cq).events_taken, &element.cq->async_events_completed};
    }
    if (event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED) {
      return {&as<Srq>(element.srq).events_taken, &element.srq->events_completed};
    }
    return {};
  }

  /// libibverbs will not destroy an object until its events are acknowledged.
  void await_acks(const std::uint32_t& taken, const std::uint32_t& acked) {
    while (acked < taken) await_notice("an event to be acknowledged, to destroy its object");
  }

  Resources& resources() { return adapter().resources(); }

  static SimulatedBackend& owner_of(ibv_context* context) {
    return static_cast<SimulatedBackend&>(*context_of(context).owner);
  }

  template <class Queue, class Native, class Wr>
  static int post(Native* queue, Wr* list, Wr** bad) {
    SimulatedBackend& self = owner_of(queue->context);
    const int code = self.adapter().post(as<Queue>(queue), list, bad);
    self.posted();
    // Hardware drains a queue while its program retries the post.
    if (code == ENOMEM) self.yield();
    return code;
  }

  static int poll_cq(ibv_cq* native, int wanted, ibv_wc* into) {
    Cq& cq = as<Cq>(native);
    if (cq.entries.empty()) owner_of(cq.context).yield();
    return poll(cq, wanted, into);
  }

  static int req_notify_cq(ibv_cq* native, int solicited_only) {
    Cq& cq = as<Cq>(native);
    cq.armed = std::max(cq.armed, solicited_only != 0 ? Cq::Armed::solicited : Cq::Armed::any);
    return 0;
  }

  std::list<Context> contexts_;
};

}  // namespace verbsim::detail::sim
