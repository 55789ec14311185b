#pragma once

#include <infiniband/verbs.h>

#include <sys/stat.h>
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/call_hooks.hpp>
#include <verbsim/core/detail/debugging_tools.hpp>
#include <verbsim/core/detail/extended_polling.hpp>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/ready_signal.hpp>
#include <verbsim/core/detail/window_binding.hpp>
#include <verbsim/device/adapter_client.hpp>
#include <verbsim/device/dmabuf.hpp>
#include <verbsim/device/event_counts.hpp>
#include <verbsim/device/extended.hpp>
#include <verbsim/device/handles.hpp>
#include <verbsim/device/registration.hpp>
#include <verbsim/device/thread_order.hpp>

namespace verbsim::detail::sim {

/// The verbs of one process on a simulated adapter. A wire adds the clock and the waiting.
class SimulatedBackend : public Backend,
                         public AdapterClient,
                         public model::Device,
                         private EventSink {
 public:
  /// Blocks, perhaps not for long, unless `fd` has events. False if a signal ended the wait.
  virtual bool await_events(int fd, const std::function<bool()>& has_events, Duration deadline) = 0;

  std::vector<ibv_device*> devices() override {
    std::vector<ibv_device*> found;
    const Turn adapter{*this};
    for (sim::Device& device : adapter->devices()) {
      if (is_present(adapter->state(), device)) found.push_back(&device);
    }
    return found;
  }

  ibv_context* open_device(ibv_device* device) override {
    const Turn adapter{*this};
    if (!is_present(adapter->state(), as<sim::Device>(device))) {
      return refuse_object(adapter->state(), "ibv_open_device",
                           {ENODEV, "the adapter has been removed"});
    }
    ReadySignal signal;
    if (!open_signal(signal)) return nullptr;
    Context& opened = contexts_.emplace_back();
    opened.owner = this;
    opened.process = &process_;
    opened.signal = signal;
    opened.adapter = as<sim::Device>(device).index;
    opened.sz = sizeof(verbs_context);
    ibv_context& context = opened.context;
    context.device = device;
    context.cmd_fd = -1;
    context.async_fd = signal.fd();
    context.num_comp_vectors = static_cast<int>(adapter->state().profile.completion_vectors);
    context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
    context.ops.post_send = post<Qp, ibv_qp, ibv_send_wr>;
    context.ops.post_recv = post<Qp, ibv_qp, ibv_recv_wr>;
    context.ops.post_srq_recv = post<Srq, ibv_srq, ibv_recv_wr>;
    context.ops.bind_mw = bind_by_posting;
    context.ops.poll_cq = poll_cq;
    context.ops.req_notify_cq = req_notify_cq;
    process_.open(&context, static_cast<std::uint8_t>(opened.adapter), adapter->state().now,
                  {[this, &context](const model::AdapterEvent& event) {
                     turn()->raise_adapter_event(&context, event);
                   },
                   [this] { turn()->reschedule(); }});
    adapter->reschedule();
    return &context;
  }

  int close_device(ibv_context* context) override {
    const Turn adapter{*this};
    process_.contexts.at(context).adapter.set_timer(context, forever);
    process_.contexts.erase(context);
    adapter->reschedule();
    for (const Channel* channel : adapter->resources().channels(context)) channel->signal.destroy();
    context_of(context).signal.destroy();
    adapter->resources().release_all(context);
    auto closed = std::make_shared<std::list<Context>>();
    closed->splice(
        closed->end(), contexts_,
        std::ranges::find(contexts_, context, [](Context& open) { return &open.context; }));
    if (keeps_destroyed_objects) keep(std::move(closed));
    return 0;
  }

  int query_device(ibv_context* context, ibv_device_attr* attr) override {
    *attr = sim::query_device(turn()->state(), context_of(context).adapter).orig_attr;
    return 0;
  }
  int query_device_ex(ibv_context* context, ibv_device_attr_ex* attr) override {
    *attr = sim::query_device(turn()->state(), context_of(context).adapter);
    return 0;
  }
  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    return sim::query_port(turn()->state(), context_of(context).adapter, port, *attr);
  }
  int query_gid(ibv_context* context, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    return sim::query_gid(turn()->state(), context_of(context).adapter, port, index, *entry);
  }
  int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) override {
    return sim::query_pkey(*profile(context), port, index, *pkey);
  }
  int query_rt_values(ibv_context* context, ibv_values_ex* values) override {
    const Profile& model = *profile(context);
    if (model.core_clock_khz == 0)
      return verdict("ibv_query_rt_values_ex", lacks(model, "clock to read"));
    if (values->comp_mask != IBV_VALUES_MASK_RAW_CLOCK) return EINVAL;
    values->raw_clock = {0, static_cast<long>(clock_ticks(model, now()))};
    return 0;
  }

  ibv_pd* alloc_pd(ibv_context* context) override {
    return make("ibv_alloc_pd", {}, [&] { return turn()->resources().alloc_pd(context); });
  }
  ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) override {
    return turn()->resources().alloc_parent_domain(context, *attr);
  }
  int dealloc_pd(ibv_pd* pd) override {
    const auto deallocate = [&] { return turn()->resources().dealloc_pd(as<Pd>(pd)); };
    return as<Pd>(pd).extended != nullptr ? deallocate() : end("ibv_dealloc_pd", pd, deallocate);
  }
  ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) override {
    return turn()->resources().alloc_td(context, *attr);
  }
  int dealloc_td(ibv_td* td) override { return turn()->resources().dealloc_td(as<Td>(td)); }

  ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) override {
    constexpr unsigned fields = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
    struct stat file{};
    Refusal no = has_xrc(*profile(context)) ? Refusal{} : lacks(*profile(context), "XRC");
    if (!no && attr->comp_mask != fields) no = {EINVAL, "it needs a descriptor and flags"};
    if (!no && attr->fd != -1 && fstat(attr->fd, &file) != 0)
      no = {EBADF, "the descriptor is not open"};
    if (refuses("ibv_open_xrcd", no)) return nullptr;
    const auto named =
        attr->fd != -1 ? std::optional{DomainId{0, file.st_dev, file.st_ino}} : std::nullopt;
    return turn()->resources().open_xrcd(context, named, attr->oflags);
  }
  int close_xrcd(ibv_xrcd* xrcd) override { return turn()->resources().close_xrcd(as<Xrcd>(xrcd)); }

  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    const Turn adapter{*this};
    // The kernel looks at the flags first.
    Refusal no = check_access(adapter->state().profile, access);
    if (!no) no = check_handle(pd->context, pd);
    return make("ibv_reg_mr", no, [&] {
      return sim::reg_mr(adapter->state(), as<Pd>(pd), address, length, iova, access);
    });
  }
  ibv_mr* reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                        int fd, unsigned access) override {
    return make_in("ibv_reg_dmabuf_mr", pd, [&] {
      return sim::reg_dmabuf_mr(turn()->state(), as<Pd>(pd), {fd, offset, length}, iova, access);
    });
  }

  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    const Turn adapter{*this};
    const ibv_pd* new_pd = (flags & IBV_REREG_MR_CHANGE_PD) != 0 ? pd : nullptr;
    if (adapter->state().profile.has_rereg &&
        refuses("ibv_rereg_mr", check_handles(mr->context, mr, new_pd)))
      return IBV_REREG_MR_ERR_CMD;
    return sim::rereg_mr(adapter->state(), as<Mr>(mr), flags, pd, address, length,
                         static_cast<unsigned>(access));
  }
  int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
                std::uint32_t count) override {
    if (const int code = unknown("ibv_advise_mr", pd)) return code;
    return verdict("ibv_advise_mr",
                   sim::advise_mr(turn()->state(), as<Pd>(pd), advice, flags, {list, count}));
  }
  int dereg_mr(ibv_mr* mr) override {
    return end(
        "ibv_dereg_mr", mr, [&] { return sim::dereg_mr(turn()->state(), as<Mr>(mr)); },
        &as<Mr>(mr).pin);
  }
  ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) override {
    return make_in("ibv_alloc_mw", pd,
                   [&] { return sim::alloc_mw(turn()->state(), as<Pd>(pd), type); });
  }
  int dealloc_mw(ibv_mw* mw) override {
    return end("ibv_dealloc_mw", mw, [&] {
      sim::dealloc_mw(turn()->state(), as<Mw>(mw));
      return 0;
    });
  }

  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    ReadySignal signal;
    return open_signal(signal) ? turn()->resources().create_channel(context, signal) : nullptr;
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    const ReadySignal signal = as<Channel>(channel).signal;
    const int code = turn()->resources().destroy_channel(as<Channel>(channel));
    if (code == 0) signal.destroy();
    return code;
  }

  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return make("ibv_create_cq", {}, [&] {
      return turn()->resources().create_cq(context, entries, cq_context, channel, vector);
    });
  }
  ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) override {
    if (refuses("ibv_create_cq_ex", check_extended(*profile(context), *attr))) return nullptr;
    ibv_cq* cq = create_cq(context, static_cast<int>(attr->cqe), attr->cq_context, attr->channel,
                           static_cast<int>(attr->comp_vector));
    if (cq == nullptr) return nullptr;
    as<Cq>(cq).ignores_overrun = ignores_overrun(*attr);
    auto* extended = reinterpret_cast<ibv_cq_ex*>(cq);
    ExtendedPolling::install(*extended);
    extended->read_completion_ts = read_timestamp;
    return extended;
  }
  int resize_cq(ibv_cq* cq, int entries) override {
    if (const int code = unknown("ibv_resize_cq", cq)) return code;
    return turn()->resources().resize_cq(as<Cq>(cq), entries);
  }
  int destroy_cq(ibv_cq* cq) override {
    return end("ibv_destroy_cq", cq, [&] { return release(as<Cq>(cq)); }, &as<Cq>(cq).pin);
  }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return make_in("ibv_create_srq", pd, [&] {
      return turn()->resources().create_srq(as<Pd>(pd), attr->srq_context, attr->attr);
    });
  }
  ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) override {
    const Turn adapter{*this};
    const ibv_pd* pd = (attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0 ? attr->pd : nullptr;
    return make("ibv_create_srq_ex", check_handle(context, pd),
                [&] { return adapter->resources().create_srq(*attr); });
  }
  int get_srq_num(ibv_srq* srq, std::uint32_t* number) override {
    // libmlx5 answers for any SRQ, as it cannot tell which are for DC.
    if (as<Srq>(srq).xrcd == nullptr && !has_mlx5_driver(*profile(srq->context))) return EOPNOTSUPP;
    *number = number_of(as<Srq>(srq));
    return 0;
  }
  int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) override {
    if (const int code = unknown("ibv_modify_srq", srq)) return code;
    return turn()->resources().modify_srq(as<Srq>(srq), *attr, mask);
  }
  int query_srq(ibv_srq* srq, ibv_srq_attr* attr) override {
    const Turn adapter{*this};
    if (const int code = unknown("ibv_query_srq", srq)) return code;
    *attr = as<Srq>(srq).attr;
    return 0;
  }
  int destroy_srq(ibv_srq* srq) override {
    return end("ibv_destroy_srq", srq, [&] { return release(as<Srq>(srq)); }, &as<Srq>(srq).pin);
  }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return create_qp(pd->context, pd, *attr, shape_of(*attr));
  }
  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    return create_extended_qp(context, *attr, std::nullopt);
  }

  ibv_qp* create_driver_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                           const DriverQp& driver) override {
    ibv_qp* qp = create_extended_qp(context, *attr, driver.transport);
    if (auto* target = qp != nullptr ? std::get_if<DctState>(&as<Qp>(qp).own) : nullptr)
      target->access_key = driver.access_key;
    return qp;
  }

  ibv_qp* open_qp(ibv_context* /*context*/, ibv_qp_open_attr* attr) override {
    return make("ibv_open_qp", {}, [&] { return turn()->resources().qps().open(*attr); });
  }
  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    if (const int code = unknown("ibv_modify_qp", qp)) return code;
    return turn()->modify(as<Qp>(qp), *attr, mask);
  }
  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int /*mask*/, ibv_qp_init_attr* init) override {
    // Programs spin on a QP's state as they do on a CQ.
    yield();
    const Turn adapter{*this};
    if (const int code = unknown("ibv_query_qp", qp)) return code;
    sim::query_qp(as<Qp>(qp), *attr, *init);
    qp->state = attr->qp_state;
    return 0;
  }
  ibv_qp_state state_of(ibv_qp* qp) override {
    const Turn adapter{*this};
    return real_qp(qp).attr.qp_state;
  }
  std::optional<std::uint8_t> peers_read_depth(ibv_qp* qp) override {
    const Turn adapter{*this};
    return as<Qp>(qp).requester.peers_read_depth;
  }
  int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    if (const int code = unknown("ibv_attach_mcast", qp)) return code;
    return verdict("ibv_attach_mcast", attach(turn()->state(), as<Qp>(qp), bytes_of(*gid), lid));
  }
  int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    if (const int code = unknown("ibv_detach_mcast", qp)) return code;
    return verdict("ibv_detach_mcast", detach(turn()->state(), as<Qp>(qp), bytes_of(*gid), lid));
  }
  int destroy_qp(ibv_qp* qp) override {
    return end("ibv_destroy_qp", qp, [&] { return release(as<Qp>(qp)); }, &as<Qp>(qp).pin);
  }

  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    const Turn adapter{*this};
    // The kernel looks at the port first.
    Refusal no = check_port(adapter->state().profile, attr->port_num);
    if (!no) no = check_handle(pd->context, pd);
    return make("ibv_create_ah", no,
                [&] { return adapter->resources().create_ah(as<Pd>(pd), *attr); });
  }
  int destroy_ah(ibv_ah* ah) override {
    return end("ibv_destroy_ah", ah, [&] { return turn()->resources().destroy_ah(as<Ah>(ah)); });
  }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    const Turn adapter{*this};
    Ring<ibv_cq*>& fired = as<Channel>(channel).fired;
    if (fired.empty()) return EAGAIN;
    *cq = fired.front();
    *cq_context = (*cq)->cq_context;
    fired.pop_front();
    settle(as<Channel>(channel).signal, fired.size());
    ++as<Cq>(*cq).notifications_taken;
    return 0;
  }
  void ack_cq_events(ibv_cq* cq, unsigned count) override {
    const Turn adapter{*this};
    cq->comp_events_completed += count;
    notify();
  }

  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    const Turn adapter{*this};
    Ring<ibv_async_event>& events = context_of(context).events;
    if (events.empty()) return EAGAIN;
    *event = events.front();
    events.pop_front();
    settle(context_of(context).signal, events.size());
    if (const EventCounts counts = counts_for(*event); counts.taken != nullptr) ++*counts.taken;
    return 0;
  }
  void ack_async_event(ibv_async_event* event) override {
    const Turn adapter{*this};
    if (const EventCounts counts = counts_for(*event); counts.acked != nullptr) ++*counts.acked;
    notify();
  }

  /// Stops all traffic to and from the process's memory, as its threads are about to be ended.
  void fail_all_qps() {
    const Turn adapter{*this};
    const auto is_own = [this](const Qp& qp) {
      return qp.context != nullptr && context_of(qp.context).owner == this;
    };
    for (Qp* qp : qps_where(adapter->state(), is_own)) enter_error(adapter->state(), *qp);
  }

  model::Process& process() override { return process_; }
  [[nodiscard]] bool is_emulation() const override { return false; }
  std::optional<model::QpView> find_qp(std::uint32_t number) override {
    return turn()->view_of_qp(number);
  }
  bool overrun(ibv_cq* cq, const ibv_wc& lost) override {
    return turn()->overrun(as<Cq>(cq), lost);
  }

  EventSink* event_sink() override { return this; }
  Memlock memlock() override { return {}; }
  const Profile* profile(ibv_context* /*context*/) override { return &turn()->state().profile; }

 protected:
  SimulatedBackend(model::Cluster& cluster, Host host, bool has_descriptors)
      : AdapterClient(has_descriptors), process_(cluster, host) {}

  /// One of the program's polls, which must make some progress if the CQ is empty.
  virtual int poll(Cq& cq, int wanted, ibv_wc* into) = 0;
  /// During a turn: the program asked for an event, so it may be about to sleep.
  virtual void armed() {}

  /// For the destructor of the class that implements `enter`.
  void close_all() {
    while (!contexts_.empty()) SimulatedBackend::close_device(&contexts_.front().context);
  }

  void close_signals() {
    const Turn adapter{*this};
    stop_signalling();
    for (const Context& open : contexts_) {
      for (const Channel* channel : adapter->resources().channels(&open.context))
        channel->signal.destroy();
      open.signal.destroy();
    }
  }

  static Readable readable(const WaitFor& what) {
    return {.event = what.event != nullptr && !context_of(what.event).events.empty(),
            .channel = what.channel != nullptr && !as<Channel>(what.channel).fired.empty()};
  }

 private:
  void raise_event(ibv_context* context, const ibv_async_event& event) override {
    const std::uint32_t qp = concerns_a_qp(event.event_type) ? event.element.qp->qp_num : 0;
    raise(turn()->state(), context, event, qp, {});
  }
  void set_alarm(ibv_context* context, Duration when, std::function<void()> ring) override {
    const Turn adapter{*this};
    process_.contexts.at(context).adapter.set_timer(context, when, std::move(ring));
    adapter->reschedule();
  }

  ibv_qp* create_qp(ibv_context* context, ibv_pd* pd, ibv_qp_init_attr& attr,
                    const QpShape& shape) {
    const Turn adapter{*this};
    // An XRC_SEND QP's `recv_cq` may hold anything.
    const bool receives = shape.transport() != Transport::xrc_send;
    Refusal no = admit_qp_type(adapter->state().profile, attr.qp_type);
    if (!no)
      no = check_handles(context, pd, attr.send_cq, receives ? attr.recv_cq : nullptr, attr.srq);
    if (!no && !receives && attr.srq != nullptr) no = {EINVAL, "an XRC_SEND QP cannot have an SRQ"};
    return make("ibv_create_qp", no,
                [&] { return adapter->resources().qps().create(as<Pd>(pd), attr, shape); });
  }

  ibv_qp* create_extended_qp(ibv_context* context, ibv_qp_init_attr_ex& attr,
                             std::optional<Transport> of_driver) {
    // The extended attributes begin with the plain ones.
    auto& plain = reinterpret_cast<ibv_qp_init_attr&>(attr);
    const QpShape shape = shape_of(plain, send_ops_of(attr), of_driver);
    if (refuses("ibv_create_qp_ex", check_extended(*profile(context), attr, shape.transport())))
      return nullptr;
    if (shape.transport() == Transport::xrc_recv) {
      return make("ibv_create_qp", {},
                  [&] { return turn()->resources().qps().create(as<Xrcd>(attr.xrcd), plain); });
    }
    ibv_qp* qp = create_qp(context, attr.pd, plain, shape);
    if (qp == nullptr) return nullptr;
    if (auto* datagrams = std::get_if<UdState>(&as<Qp>(qp).own)) {
      datagrams->ignores_own_multicast =
          (attr.comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) != 0 && attr.create_flags != 0;
    }
    if (shape.send_ops) ExtendedPosting::install(*reinterpret_cast<ibv_qp_ex*>(qp));
    return qp;
  }

  static SimulatedBackend& owner_of(ibv_context* context) {
    return static_cast<SimulatedBackend&>(*context_of(context).owner);
  }

  template <class Queue, class Native, class Wr>
  [[gnu::hot, gnu::flatten]] static int post(Native* queue, Wr* list, Wr** bad) {
    SimulatedBackend& self = owner_of(queue->context);
    if (DebuggingTools::active != nullptr) note_post(*queue, list);
    int code = 0;
    if (const Turn adapter{self}; !adapter->post_fast(as<Queue>(queue), list))
      code = adapter->post(as<Queue>(queue), list, bad);
    // Hardware drains a queue while its program retries the post.
    if (code == ENOMEM) self.yield();
    return code;
  }

  static int poll_cq(ibv_cq* cq, int wanted, ibv_wc* into) {
    const int count = owner_of(cq->context).poll(as<Cq>(cq), wanted, into);
    if (DebuggingTools::active != nullptr && count > 0) note_poll(*cq);
    return count;
  }

  static std::uint64_t read_timestamp(ibv_cq_ex* cq) {
    const Turn adapter{owner_of(cq->context)};
    return clock_ticks(adapter->state().profile, as<Cq>(ibv_cq_ex_to_cq(cq)).polled_time);
  }

  static int req_notify_cq(ibv_cq* native, int solicited_only) {
    SimulatedBackend& self = owner_of(native->context);
    const Turn adapter{self};
    if (lacks_kernel_bypass(adapter->state().profile)) {
      if (const int code = self.unknown("ibv_req_notify_cq", native)) return code;
    }
    arm(adapter->state().profile, as<Cq>(native),
        solicited_only != 0 ? Cq::Armed::solicited : Cq::Armed::any);
    self.armed();
    return 0;
  }

  model::Process process_;
  std::list<Context> contexts_;
};

}  // namespace verbsim::detail::sim
