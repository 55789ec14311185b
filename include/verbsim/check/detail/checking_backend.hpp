#pragma once

#include <fmt/format.h>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/check/detail/context_watch.hpp>
#include <verbsim/check/detail/owed_events.hpp>
#include <verbsim/core/detail/forwarding_backend.hpp>
#include <verbsim/core/detail/preemption.hpp>
#include <verbsim/core/names.hpp>

namespace verbsim::detail {

/// The control path of one process under the misuse checker. It changes no call's outcome, but for
/// ending a wait that would never end.
class CheckingBackend final : public ForwardingBackend {
 public:
  /// `mutex` is the injector's, so that there is no order of locks to get wrong.
  CheckingBackend(std::shared_ptr<Backend> inner, std::shared_ptr<ThreadGuard> mutex,
                  std::function<void(MisuseReport)> report)
      : ForwardingBackend(std::move(inner)),
        mutex_(std::move(mutex)),
        inventory_(std::move(report)) {}

  /// Whether the program hears of unmapping by itself, as a registration cache does.
  std::function<bool()> has_cache = [] { return false; };

  /// Whether another thread could yet acknowledge an event.
  std::function<bool()> has_other_threads = [] { return false; };

  /// For a device that keeps the memory of destroyed objects.
  void watch_for_late_calls() { inventory_.sees_late_calls = true; }

  void note_threads_ended() { inventory_.forget_uses(); }

  /// Some region has lost pages in this range.
  void note_unmapped(std::uint64_t start, std::uint64_t end) {
    const Lock lock{*mutex_};
    for (auto& [context, watch] : watches_) watch.regions.note_unmapped(start, end);
  }

  /// The process is ending. Its other threads may still make calls.
  void note_exit() {
    const Lock lock{*mutex_};
    for (auto& [context, watch] : watches_) {
      watch.regions.check_losses();
      watch.requests.conclude();
      inventory_.report_leaks(context, "its process ended");
    }
  }

  ibv_context* open_device(ibv_device* device) override {
    const Lock lock{*mutex_};
    ibv_context* context = inner().open_device(device);
    if (context != nullptr)
      watches_.try_emplace(context, context, inner(), inventory_, *mutex_, has_cache);
    return context;
  }
  int close_device(ibv_context* context) override {
    const Lock lock{*mutex_};
    if (inventory_.is_in_use(context) || is_polled(context, &ibv_context::async_fd)) {
      inventory_.report({Misuse::destroyed_in_use,
                         fmt::format("{} was closed while another thread waited for its events. {}",
                                     std::data(context->device->name), Inventory::stop_first)});
    }
    regions(context).check_losses();
    requests(context).conclude();
    inventory_.report_leaks(context, "its device was closed");
    owed_.remove_all(context);
    inventory_.remove_all(context);
    watches_.erase(context);
    return inner().close_device(context);
  }

  ibv_pd* alloc_pd(ibv_context* context) override {
    return created(inner().alloc_pd(context), "a PD", "ibv_alloc_pd");
  }
  ibv_pd* alloc_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* attr) override {
    return created(inner().alloc_parent_domain(context, attr), "a parent domain",
                   "ibv_alloc_parent_domain");
  }
  int dealloc_pd(ibv_pd* pd) override { return destroy(pd, &Backend::dealloc_pd); }
  ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* attr) override {
    return created(inner().alloc_td(context, attr), "a thread domain", "ibv_alloc_td");
  }
  int dealloc_td(ibv_td* td) override { return destroy(td, &Backend::dealloc_td); }

  ibv_xrcd* open_xrcd(ibv_context* context, ibv_xrcd_init_attr* attr) override {
    return created(inner().open_xrcd(context, attr), "an XRC domain", "ibv_open_xrcd");
  }
  int close_xrcd(ibv_xrcd* xrcd) override { return destroy(xrcd, &Backend::close_xrcd); }
  ibv_mw* alloc_mw(ibv_pd* pd, ibv_mw_type type) override {
    return created(inner().alloc_mw(pd, type), "a window", "ibv_alloc_mw");
  }
  int dealloc_mw(ibv_mw* mw) override { return destroy(mw, &Backend::dealloc_mw); }
  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    return created(inner().create_ah(pd, attr), "an address handle", "ibv_create_ah");
  }
  int destroy_ah(ibv_ah* ah) override { return destroy(ah, &Backend::destroy_ah); }
  ibv_comp_channel* create_comp_channel(ibv_context* context) override {
    return created(inner().create_comp_channel(context), "a completion channel",
                   "ibv_create_comp_channel");
  }
  int destroy_comp_channel(ibv_comp_channel* channel) override {
    const Inventory::Use poll{inventory_, *mutex_,
                              is_polled(channel, &ibv_comp_channel::fd) ? channel : nullptr};
    return destroy(channel, &Backend::destroy_comp_channel);
  }

  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    const Lock lock{*mutex_};
    ibv_mr* mr = inner().reg_mr(pd, address, length, iova, access);
    if (mr == nullptr) return nullptr;
    regions(mr->context).add(*mr, iova, access);
    return created(mr, label_of(*mr), "ibv_reg_mr");
  }
  ibv_mr* reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                        int fd, unsigned access) override {
    const Lock lock{*mutex_};
    ibv_mr* mr = inner().reg_dmabuf_mr(pd, offset, length, iova, fd, access);
    if (mr == nullptr) return nullptr;
    regions(mr->context).add_dmabuf(*mr, access);
    return created(mr, label_of(*mr), "ibv_reg_dmabuf_mr");
  }

  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    const Lock lock{*mutex_};
    const std::uint32_t key = mr->lkey;
    const RegionWatch::Region* watched = regions(mr->context).find(key);
    if (watched == nullptr) return inner().rereg_mr(mr, flags, pd, address, length, access);
    const RegionWatch::Region before = *watched;
    const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    if (const int result = inner().rereg_mr(mr, flags, pd, address, length, access)) return result;
    if (moves) requests(mr->context).check_unused(key);
    regions(mr->context).remove(key);
    regions(mr->context)
        .add(*mr, moves ? reinterpret_cast<std::uintptr_t>(address) : before.iova,
             (flags & IBV_REREG_MR_CHANGE_ACCESS) != 0 ? static_cast<unsigned>(access)
                                                       : before.access);
    if (mr->lkey == key) regions(mr->context).find(key)->users = before.users;
    inventory_.relabel(mr, label_of(*mr));
    return 0;
  }
  int dereg_mr(ibv_mr* mr) override {
    const Lock lock{*mutex_};
    ContextWatch& watch = watches_.at(mr->context);
    const std::uint32_t key = mr->lkey;
    // Those of ibv_import_mr and ibv_alloc_null_mr are made out of our sight.
    auto* region = watch.regions.find(key);
    const int code = inner().dereg_mr(mr);
    if (code == EIO) inventory_.note_disassociated(mr->context);
    if (code != 0 || region == nullptr) return code;
    watch.regions.check_mapped(*region);
    watch.requests.check_unused(key);
    watch.regions.remove(key);
    inventory_.remove(mr, inventory_.serial_of(mr));
    return 0;
  }

  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return created_cq(inner().create_cq(context, entries, cq_context, channel, vector),
                      "ibv_create_cq");
  }
  ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) override {
    ibv_cq_ex* cq = inner().create_cq_ex(context, attr);
    created_cq(ibv_cq_ex_to_cq(cq), "ibv_create_cq_ex");
    return cq;
  }
  int resize_cq(ibv_cq* cq, int entries) override {
    const Lock lock{*mutex_};
    const int code = inner().resize_cq(cq, entries);
    requests(cq->context).budget(cq).entries = cq->cqe;
    return code;
  }
  int destroy_cq(ibv_cq* cq) override {
    std::unique_lock lock{*mutex_};
    RequestWatch& watch = requests(cq->context);
    const bool in_use = watch.budget(cq).in_use();
    lock.unlock();
    if (!in_use) await_acknowledgements(cq);
    return destroy(cq, &Backend::destroy_cq, [&] { watch.remove(cq); });
  }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    const std::uint32_t depth = attr->attr.max_wr;
    return created_srq(inner().create_srq(pd, attr), depth, nullptr, "ibv_create_srq");
  }
  ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) override {
    const std::uint32_t depth = attr->attr.max_wr;
    const bool xrc =
        (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 && attr->srq_type == IBV_SRQT_XRC;
    return created_srq(inner().create_srq_ex(context, attr), depth, xrc ? attr->cq : nullptr,
                       "ibv_create_srq_ex");
  }
  int destroy_srq(ibv_srq* srq) override {
    await_acknowledgements(srq);
    return destroy(srq, &Backend::destroy_srq, [this, srq, context = srq->context] {
      requests(context).remove(srq);
      watches_.at(context).refusals.remove(srq);
    });
  }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    const ibv_qp_init_attr asked = *attr;
    ibv_qp* qp = inner().create_qp(pd, attr);
    return created_qp(qp, transport_of(asked.qp_type), asked, attr->cap, "ibv_create_qp");
  }
  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    // The extended attributes begin with the plain ones.
    const ibv_qp_init_attr asked = *reinterpret_cast<ibv_qp_init_attr*>(attr);
    ibv_qp* qp = inner().create_qp_ex(context, attr);
    return created_qp(qp, transport_of(asked.qp_type), asked, attr->cap, "ibv_create_qp_ex");
  }

  ibv_qp* create_driver_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                           const DriverQp& driver) override {
    const ibv_qp_init_attr asked = *reinterpret_cast<ibv_qp_init_attr*>(attr);
    ibv_qp* qp = inner().create_driver_qp(context, attr, driver);
    return created_qp(
        qp, driver.transport, asked, attr->cap,
        driver.transport == Transport::srd ? "efadv_create_qp_ex" : "mlx5dv_create_qp");
  }
  ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) override {
    return created_qp(inner().open_qp(context, attr), Transport::xrc_recv, {}, {}, "ibv_open_qp");
  }
  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    const Lock lock{*mutex_};
    inventory_.is_late(qp, "ibv_modify_qp");
    const int code = inner().modify_qp(qp, attr, mask);
    if (code != 0) return code;
    requests(qp->context).modified(qp->qp_num, *attr, mask);
    watches_.at(qp->context).read_depths.modified(qp, *attr, mask);
    return 0;
  }
  int destroy_qp(ibv_qp* qp) override {
    await_acknowledgements(qp);
    std::unique_lock lock{*mutex_};
    RequestWatch& watch = requests(qp->context);
    watch.check_idle(qp);
    // Now, since other threads must not ask for its state, and may soon have its address or number.
    auto removed = watch.remove(qp->qp_num);
    watches_.at(qp->context).read_depths.remove(qp->qp_num);
    watches_.at(qp->context).refusals.remove(qp);
    lock.unlock();
    const int code = destroy(qp, &Backend::destroy_qp);
    lock.lock();
    if (code != 0 && removed) watch.enter(std::move(*removed));
    return code;
  }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    if (inventory_.sees_late_calls) inventory_.is_late(channel, "ibv_get_cq_event");
    if (const int code = inner().get_cq_event(channel, cq, cq_context)) return code;
    const Lock lock{*mutex_};
    owed_.read(*cq);
    return 0;
  }
  void ack_cq_events(ibv_cq* cq, unsigned count) override {
    const Lock lock{*mutex_};
    inventory_.is_late(cq, "ibv_ack_cq_events");
    owed_.acknowledged(cq, count);
    inner().ack_cq_events(cq, count);
  }
  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    if (const int code = inner().get_async_event(context, event)) return code;
    const Lock lock{*mutex_};
    if (inventory_.serial_of(event->element.qp) != 0) owed_.read(context, *event);
    return 0;
  }
  void ack_async_event(ibv_async_event* event) override {
    const Lock lock{*mutex_};
    owed_.acknowledged(*event);
    inner().ack_async_event(event);
  }

  Readable wait(const WaitFor& what, Duration deadline) override {
    if (inventory_.sees_late_calls) inventory_.is_late(what.channel, "a wait");
    const Inventory::Use events{inventory_, *mutex_, what.event};
    const Inventory::Use channel{inventory_, *mutex_, what.channel};
    const Inventory::Use cq{inventory_, *mutex_, what.completion};
    return inner().wait(what, deadline);
  }

 private:
  using Lock = ContextWatch::Lock;

  static std::string label_of(const ibv_mr& mr) { return fmt::format("region {:#x}", mr.lkey); }

  template <class Object>
  static bool is_polled(const Object* object, int Object::* fd) {
    return Preemption::is_polled != nullptr && Preemption::is_polled(object->*fd);
  }

  RegionWatch& regions(ibv_context* context) { return watches_.at(context).regions; }
  RequestWatch& requests(ibv_context* context) { return watches_.at(context).requests; }

  template <class Object>
  Object* created(Object* object, std::string label, std::string_view call) {
    if (object == nullptr) return nullptr;
    const Lock lock{*mutex_};
    inventory_.add(object, object->context, std::move(label), call);
    return object;
  }
  ibv_cq* created_cq(ibv_cq* cq, std::string_view call) {
    if (cq == nullptr) return nullptr;
    const Lock lock{*mutex_};
    requests(cq->context).budget(cq).entries = cq->cqe;
    return created(cq, "a CQ", call);
  }
  ibv_srq* created_srq(ibv_srq* srq, std::uint32_t depth, const ibv_cq* xrc_cq,
                       std::string_view call) {
    if (srq == nullptr) return nullptr;
    const Lock lock{*mutex_};
    requests(srq->context).add(srq, depth, xrc_cq);
    return created(srq, "an SRQ", call);
  }
  ibv_qp* created_qp(ibv_qp* qp, Transport transport, const ibv_qp_init_attr& asked,
                     const ibv_qp_cap& granted, std::string_view call) {
    if (qp == nullptr) return nullptr;
    const Lock lock{*mutex_};
    requests(qp->context).add(qp, transport, asked, granted.max_send_wr);
    return created(qp, fmt::format("QP {:#x}", qp->qp_num), call);
  }

  template <class Object>
  int destroy(
      Object* object, int (Backend::*destroy_inner)(Object*),
      const std::function<void()>& forget = [] {}) {
    std::unique_lock lock{*mutex_};
    const std::uint64_t serial = inventory_.serial_of(object);
    lock.unlock();
    const int code = (inner().*destroy_inner)(object);
    lock.lock();
    if (code == EIO) inventory_.note_disassociated(object->context);
    if (code != 0) return code;
    if (!inventory_.remove(object, serial)) return 0;
    owed_.take(object);
    forget();
    return 0;
  }

  /// libibverbs would wait for ever. With nobody else to acknowledge, we do, so that the run ends.
  void await_acknowledgements(const void* object) {
    using namespace std::chrono_literals;
    for (const Duration deadline = now() + 10s;; sleep_for(1ms)) {
      const Lock lock{*mutex_};
      if (!owed_.owes(object)) return;
      const bool alone = !has_other_threads();
      if (!alone && now() < deadline) continue;
      OwedEvents::Debt owed = owed_.take(object);
      inventory_.report(Misuse::unacknowledged_events, object, [&] {
        return fmt::format(
            "was destroyed with {} of its events unacknowledged, which blocks for ever. Call {} "
            "first",
            owed.count(), owed.notifications != 0 ? "ibv_ack_cq_events" : "ibv_ack_async_event");
      });
      if (alone) owed.pay(inner());
      return;
    }
  }

  std::shared_ptr<ThreadGuard> mutex_;
  Inventory inventory_;
  std::map<ibv_context*, ContextWatch> watches_;
  OwedEvents owed_;
};

}  // namespace verbsim::detail
