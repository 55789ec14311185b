#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/forwarding_backend.hpp>
#include <verbsim/core/detail/preemption.hpp>
#include <verbsim/inject/detail/data_path.hpp>
#include <verbsim/inject/detail/injection.hpp>
#include <verbsim/model/live_objects.hpp>

namespace verbsim::detail {

/// The top layer of one process. It shows each call to the effects before the device gets it. Like
/// the kernel's uverbs layer, it also counts objects and refuses calls on a dead context.
class InjectingBackend final : public ForwardingBackend, private CallHooks {
 public:
  /// `device` is `below`, or lies under it. `memlock_limit` may be empty.
  InjectingBackend(std::shared_ptr<Injection> injection, std::shared_ptr<Backend> below,
                   model::Device& device, std::function<std::uint64_t()> memlock_limit)
      : ForwardingBackend(std::move(below)),
        injection_(std::move(injection)),
        rules_(injection_->rules),
        mutex_(injection_->mutex),
        caller_{inner(), device, device.process(), *injection_->trace},
        memlock_limit_(std::move(memlock_limit)),
        objects_(injection_->cluster->host(caller_.process.host)) {
    caller_.process.pinned.check_limits = [this](std::string_view call, std::uint64_t bytes) {
      return check_memlock(call, bytes);
    };
    rules_.watch({caller_.process.id, 1}, [this] {
      for (DataPath& path : paths_) follow_rules(path);
    });
  }
  InjectingBackend(const InjectingBackend&) = delete;
  InjectingBackend& operator=(const InjectingBackend&) = delete;
  /// As at a process's exit.
  ~InjectingBackend() override {
    const Lock lock{mutex_};
    rules_.stop_watching({caller_.process.id, 1});
    while (!paths_.empty()) close(paths_.front().context());
    caller_.process.pinned.check_limits = {};
  }

  CallHooks* call_hooks() override { return this; }

  ibv_context* open_device(ibv_device* device) override {
    const Lock lock{mutex_};
    ibv_context* context =
        make("ibv_open_device", nullptr, [&] { return inner().open_device(device); });
    if (context == nullptr) return nullptr;
    ContextTable<Backend*>::set(context, this);
    follow_rules(paths_.emplace_back(*injection_, caller_, context));
    return context;
  }
  int close_device(ibv_context* context) override {
    const Lock lock{mutex_};
    const int code = refusal("ibv_close_device");
    return code != 0 ? code : close(context);
  }

  void move_ops(ibv_context* context, ibv_context_ops& ops) override {
    const Lock lock{mutex_};
    std::ranges::find(paths_, context, &DataPath::context)->move_ops(ops);
  }

  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    return pass("ibv_query_port", context, &Backend::query_port, context, port, attr);
  }
  int query_gid(ibv_context* context, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    catch_up(context);
    return pass("ibv_query_gid", nullptr, &Backend::query_gid, context, port, index, entry);
  }
  int query_device(ibv_context* context, ibv_device_attr* attr) override {
    return pass("ibv_query_device", nullptr, &Backend::query_device, context, attr);
  }
  int query_device_ex(ibv_context* context, ibv_device_attr_ex* attr) override {
    return pass("ibv_query_device", nullptr, &Backend::query_device_ex, context, attr);
  }
  int query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) override {
    return pass("ibv_query_pkey", nullptr, &Backend::query_pkey, context, port, index, pkey);
  }
  int query_rt_values(ibv_context* context, ibv_values_ex* values) override {
    return pass("ibv_query_rt_values", nullptr, &Backend::query_rt_values, context, values);
  }

  ibv_pd* alloc_pd(ibv_context* context) override {
    return make("ibv_alloc_pd", context, [&] { return inner().alloc_pd(context); });
  }
  ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) override {
    return make("ibv_alloc_parent_domain", context,
                [&] { return inner().alloc_parent_domain(context, attr); });
  }
  int dealloc_pd(ibv_pd* pd) override { return end("ibv_dealloc_pd", &Backend::dealloc_pd, pd); }
  ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) override {
    return make("ibv_alloc_td", context, [&] { return inner().alloc_td(context, attr); });
  }
  int dealloc_td(ibv_td* td) override { return end("ibv_dealloc_td", &Backend::dealloc_td, td); }

  ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) override {
    return make("ibv_open_xrcd", context, [&] { return inner().open_xrcd(context, attr); });
  }
  int close_xrcd(ibv_xrcd* xrcd) override {
    return end("ibv_close_xrcd", &Backend::close_xrcd, xrcd);
  }

  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    return make("ibv_reg_mr", pd->context,
                [&] { return inner().reg_mr(pd, address, length, iova, access); });
  }
  ibv_mr* reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                        int fd, unsigned access) override {
    return make("ibv_reg_dmabuf_mr", pd->context,
                [&] { return inner().reg_dmabuf_mr(pd, offset, length, iova, fd, access); });
  }
  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    errno = refusal("ibv_rereg_mr", mr->context);
    return errno != 0 ? int{IBV_REREG_MR_ERR_CMD}
                      : inner().rereg_mr(mr, flags, pd, address, length, access);
  }
  int advise_mr(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
                std::uint32_t count) override {
    return pass("ibv_advise_mr", pd->context, &Backend::advise_mr, pd, advice, flags, list, count);
  }
  int dereg_mr(ibv_mr* mr) override { return end("ibv_dereg_mr", &Backend::dereg_mr, mr); }
  ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) override {
    return make("ibv_alloc_mw", pd->context, [&] { return inner().alloc_mw(pd, type); });
  }
  int dealloc_mw(ibv_mw* mw) override { return end("ibv_dealloc_mw", &Backend::dealloc_mw, mw); }

  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    return make("ibv_create_comp_channel", context,
                [&] { return inner().create_comp_channel(context); });
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    return end("ibv_destroy_comp_channel", &Backend::destroy_comp_channel, channel);
  }
  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return make("ibv_create_cq", context,
                [&] { return inner().create_cq(context, entries, cq_context, channel, vector); });
  }
  ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) override {
    return make("ibv_create_cq", context, [&] { return inner().create_cq_ex(context, attr); });
  }
  int resize_cq(ibv_cq* cq, int entries) override {
    return pass("ibv_resize_cq", cq->context, &Backend::resize_cq, cq, entries);
  }
  int destroy_cq(ibv_cq* cq) override { return end("ibv_destroy_cq", &Backend::destroy_cq, cq); }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return make("ibv_create_srq", pd->context, [&] { return inner().create_srq(pd, attr); });
  }
  ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) override {
    return make("ibv_create_srq", context, [&] { return inner().create_srq_ex(context, attr); });
  }
  int modify_srq(ibv_srq* srq, ibv_srq_attr* attr, int mask) override {
    return pass("ibv_modify_srq", srq->context, &Backend::modify_srq, srq, attr, mask);
  }
  int query_srq(ibv_srq* srq, ibv_srq_attr* attr) override {
    return pass("ibv_query_srq", srq->context, &Backend::query_srq, srq, attr);
  }
  int get_srq_num(ibv_srq* srq, std::uint32_t* number) override {
    return pass("ibv_get_srq_num", nullptr, &Backend::get_srq_num, srq, number);
  }
  int destroy_srq(ibv_srq* srq) override {
    const int code = end("ibv_destroy_srq", &Backend::destroy_srq, srq);
    if (code == 0) note_reset(srq, 0);
    return code;
  }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return make_qp(pd->context, *attr, [&] { return inner().create_qp(pd, attr); });
  }
  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    // The extended attributes begin with the plain ones.
    return make_qp(context, *reinterpret_cast<ibv_qp_init_attr*>(attr),
                   [&] { return inner().create_qp_ex(context, attr); });
  }
  ibv_qp* create_driver_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                           const DriverQp& driver) override {
    ibv_qp_init_attr shown = *reinterpret_cast<ibv_qp_init_attr*>(attr);
    shown.qp_type = type_of(driver.transport);
    return make_qp(context, shown, [&] { return inner().create_driver_qp(context, attr, driver); });
  }
  ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) override {
    return make("ibv_open_qp", context, [&] { return inner().open_qp(context, attr); });
  }
  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    std::unique_lock lock{mutex_};
    const bool changes_state = (mask & IBV_QP_STATE) != 0;
    const ibv_qp_state target = changes_state ? attr->qp_state : qp->state;
    // A dead adapter's driver lets QPs be shut down.
    const bool ending = target == IBV_QPS_ERR || target == IBV_QPS_RESET;
    if (const int code = refusal("ibv_modify_qp", ending ? nullptr : qp->context)) return code;
    Site site = caller_.site("ibv_modify_qp", qp->qp_num);
    site.state = target;
    if (const DelayedRefusal no = rules_.run(&Effect::on_modify_qp, site)) {
      lock.unlock();
      if (no.delay > Duration{}) sleep_for(no.delay);
      return no.code;
    }
    const int code = inner().modify_qp(qp, attr, mask);
    if (code == 0 && changes_state && target == IBV_QPS_RESET) note_reset(qp, qp->qp_num);
    return code;
  }
  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) override {
    return pass("ibv_query_qp", nullptr, &Backend::query_qp, qp, attr, mask, init);
  }
  int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return pass("ibv_attach_mcast", qp->context, &Backend::attach_mcast, qp, gid, lid);
  }
  int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return pass("ibv_detach_mcast", nullptr, &Backend::detach_mcast, qp, gid, lid);
  }
  int destroy_qp(ibv_qp* qp) override {
    const std::uint32_t number = qp->qp_num;
    const int code = end("ibv_destroy_qp", &Backend::destroy_qp, qp);
    if (code == 0) note_reset(qp, number);
    return code;
  }

  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    return make("ibv_create_ah", pd->context, [&] { return inner().create_ah(pd, attr); });
  }
  int destroy_ah(ibv_ah* ah) override { return end("ibv_destroy_ah", &Backend::destroy_ah, ah); }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    return pass("ibv_get_cq_event", nullptr, &Backend::get_cq_event, channel, cq, cq_context);
  }
  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    catch_up(context);
    return pass("ibv_get_async_event", nullptr, &Backend::get_async_event, context, event);
  }

  void ack_cq_events(ibv_cq* cq, unsigned count) override {
    Preemption::point();
    inner().ack_cq_events(cq, count);
  }
  void ack_async_event(ibv_async_event* event) override {
    Preemption::point();
    inner().ack_async_event(event);
  }

  Memlock memlock() override {
    const Lock lock{mutex_};
    Memlock seen = inner().memlock();
    rules_.run(&Effect::on_getrlimit, caller_, seen);
    return seen;
  }

  std::uint64_t pool_capacity(std::string_view pool, std::uint64_t capacity) override {
    const Lock lock{mutex_};
    rules_.run(&Effect::on_plan_pool, caller_, pool, capacity);
    return capacity;
  }
  std::uint64_t pool_acquiring(std::string_view pool, std::uint64_t capacity,
                               std::uint64_t in_use) override {
    const Lock lock{mutex_};
    rules_.run(&Effect::on_acquire, caller_, pool, in_use, capacity);
    return capacity;
  }
  void pool_held_back(std::string_view pool) override {
    const Lock lock{mutex_};
    rules_.run(&Effect::on_pool_wait, caller_, pool);
  }

 private:
  using Lock = std::scoped_lock<ThreadGuard>;

  int refusal(std::string_view call) override { return refusal(call, nullptr); }

  std::optional<CmFailure> cm_failure(std::string_view call, Duration timeout) override {
    const Lock lock{mutex_};
    return rules_.run(&Effect::on_cm_call, caller_.site(call), timeout);
  }

  void follow_gid(ibv_ah_attr& path) override {
    const Lock lock{mutex_};
    if (path.is_global == 0 || paths_.empty() || !caller_.device.is_emulation()) return;
    if (const auto* table = caller_.context(paths_.front().context()).adapter.gids(path.port_num))
      path.grh.sgid_index = table->index_of(path.grh.sgid_index).value_or(path.grh.sgid_index);
  }

  bool is_dead(const ibv_context* context) override {
    const Lock lock{mutex_};
    return caller_.context(context).dead();
  }

  void follow_rules(DataPath& path) const {
    path.follow_rules();
    rules_.run(&Effect::on_open, caller_, path.context());
  }

  void catch_up(const ibv_context* context) const {
    const Lock lock{mutex_};
    caller_.context(context);
  }

  void note_reset(const void* queue, std::uint32_t qp) const {
    const Lock lock{mutex_};
    rules_.run(&Effect::on_queue_reset, caller_, queue, qp);
  }

  int close(ibv_context* context) {
    rules_.run(&Effect::on_close, caller_, context);
    paths_.remove_if([context](const DataPath& path) { return path.context() == context; });
    objects_.remove(context);
    objects_.remove_all(context);
    ContextTable<Backend*>::erase(context);
    return inner().close_device(context);
  }

  [[nodiscard]] int check_memlock(std::string_view call, std::uint64_t bytes) const {
    const Refusal no =
        caller_.process.pinned.refusal(call, bytes, memlock_limit_ ? memlock_limit_() : unlimited);
    if (!no) return rules_.run(&Effect::on_pin, caller_, caller_.site(call), bytes);
    caller_.note(Traced::refusal, 0, call,
                 fmt::format("{}, RLIMIT_MEMLOCK: {}", errno_name(no.code), no.reason));
    return no.code;
  }

  /// `context` is null for a call that works on a dead one.
  int refusal(std::string_view call, const ibv_context* context) const {
    Preemption::point();
    const Lock lock{mutex_};
    if (context == nullptr || !caller_.context(context).dead()) {
      return rules_.effects().empty() ? 0
                                      : rules_.run(&Effect::on_call, caller_, caller_.site(call));
    }
    caller_.note(Traced::refusal, 0, call, "EIO, the adapter has failed");
    return EIO;
  }

  template <class Method, class... Arguments>
  int pass(std::string_view call, ibv_context* context, Method method, Arguments... arguments) {
    const int code = refusal(call, context);
    return code != 0 ? code : (inner().*method)(arguments...);
  }

  template <class Create>
  auto make(std::string_view call, ibv_context* context, Create create) -> decltype(create()) {
    const Lock lock{mutex_};
    if (const int code = refusal(call, context)) {
      errno = code;
      return nullptr;
    }
    const auto reserve = [&](const ibv_context* on) {
      return &objects_.reserve(
          call, on != nullptr ? caller_.process.contexts.at(on).adapter_index : std::uint8_t{0});
    };
    model::ObjectCount* count = reserve(context);
    const int code = rules_.run(&Effect::on_create, caller_, caller_.site(call));
    if (code != 0) errno = code;
    auto* object = code == 0 ? create() : nullptr;
    if constexpr (std::is_same_v<decltype(object), ibv_context*>) {
      // Only now is its adapter known.
      --*std::exchange(count, reserve(object));
    }
    if (object == nullptr) --*count;
    if (object != nullptr) objects_.add(object, context, *count);
    return object;
  }

  template <class Create>
  ibv_qp* make_qp(ibv_context* context, const ibv_qp_init_attr& attr, Create create) {
    return make("ibv_create_qp", context, [&] {
      const int code = rules_.run(&Effect::on_create_qp, caller_, attr);
      if (code != 0) errno = code;
      ibv_qp* qp = code == 0 ? create() : nullptr;
      if (qp != nullptr) note_reset(qp, qp->qp_num);
      return qp;
    });
  }

  /// Destroying may wait for another thread, so it runs unlocked.
  template <class Object>
  int end(std::string_view call, int (Backend::*destroy)(Object*), Object* object) {
    std::unique_lock lock{mutex_};
    if (const int code = refusal(call)) return code;
    auto removed = objects_.remove(object);
    lock.unlock();
    const int code = (inner().*destroy)(object);
    lock.lock();
    if (code != 0) objects_.put_back(std::move(removed));
    return code;
  }

  std::shared_ptr<Injection> injection_;
  RuleSet& rules_;
  ThreadGuard& mutex_;
  Caller caller_;
  std::function<std::uint64_t()> memlock_limit_;
  model::LiveObjects objects_;
  std::list<DataPath> paths_;  // In the order of opening.
};

}  // namespace verbsim::detail
