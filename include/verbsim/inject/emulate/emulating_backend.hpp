#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/extended_polling.hpp>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/forwarding_backend.hpp>
#include <verbsim/inject/emulate/emulated_context.hpp>
#include <verbsim/model/charges.hpp>

namespace verbsim::detail {

/// Lays the model, and perhaps another profile, over one process's real devices. All of them count
/// as adapter 0 of their host.
class EmulatingBackend final : public ForwardingBackend, public model::Device {
 public:
  EmulatingBackend(std::shared_ptr<Injection> injection, std::shared_ptr<Backend> device, Host host,
                   const std::optional<Profile>& profile, std::function<void()> on_request)
      : ForwardingBackend(std::move(device)),
        injection_(std::move(injection)),
        profile_(profile),
        process_(*injection_->cluster, host),
        emulation_{
            *injection_, {inner(), *this, process_, *injection_->trace}, std::move(on_request)} {
    injection_->rules.watch({process_.id, 0}, [this] {
      for (auto& [native, open] : contexts_) open.context.follow_rules();
    });
  }
  EmulatingBackend(const EmulatingBackend&) = delete;
  EmulatingBackend& operator=(const EmulatingBackend&) = delete;
  ~EmulatingBackend() override {
    const Lock lock{injection_->mutex};
    injection_->rules.stop_watching({process_.id, 0});
  }

  model::Process& process() override { return process_; }
  [[nodiscard]] bool is_emulation() const override { return true; }
  std::optional<model::QpView> find_qp(std::uint32_t number) override {
    for (const auto& [native, open] : contexts_) {
      if (const auto sends = open.context.find_qp(number)) return sends->view();
    }
    return std::nullopt;
  }
  bool overrun(ibv_cq* cq, const ibv_wc& lost) override {
    return context(cq->context).overrun(cq, lost);
  }

  ibv_context* open_device(ibv_device* device) override {
    const Lock lock{injection_->mutex};
    ibv_context* native = inner().open_device(device);
    if (native == nullptr) return nullptr;
    Profiles profiles{.actual = inner().profile(native)};
    if (profile_ && (profiles.actual == nullptr || *profiles.actual != *profile_))
      profiles.emulated = &*profile_;
    if (ibv_device_attr attr{}; inner().query_device(native, &attr) == 0)
      adapter().port_count = std::max(adapter().port_count, attr.phys_port_cnt);
    try {
      contexts_.try_emplace(native, emulation_, native, profiles)
          .first->second.context.reschedule();
    } catch (const std::system_error& failure) {
      contexts_.erase(native);
      inner().close_device(native);
      return refuse(failure.code().value());
    }
    return native;
  }

  int close_device(ibv_context* native) override {
    const Lock lock{injection_->mutex};
    contexts_.erase(native);
    return inner().close_device(native);
  }

  const Profile* profile(ibv_context* native) override {
    const Profiles seen = profiles(native);
    return seen.emulated != nullptr ? seen.emulated : seen.actual;
  }

  int query_device(ibv_context* native, ibv_device_attr* attr) override {
    const int code = inner().query_device(native, attr);
    const Profile* emulated = profiles(native).emulated;
    if (code != 0 || emulated == nullptr) return code;
    for (auto [field, limit] : {std::pair{&attr->max_qp_wr, emulated->max_qp_wr},
                                {&attr->max_sge, emulated->max_sge},
                                {&attr->max_cqe, emulated->max_cqe},
                                {&attr->max_srq, emulated->max_srq},
                                {&attr->max_srq_wr, emulated->max_srq_wr},
                                {&attr->max_srq_sge, emulated->max_srq_sge}}) {
      *field = static_cast<int>(std::min<std::int64_t>(*field, limit.value));
    }
    return 0;
  }

  int query_device_ex(ibv_context* native, ibv_device_attr_ex* attr) override {
    const int code = inner().query_device_ex(native, attr);
    return code != 0 ? code : query_device(native, &attr->orig_attr);
  }

  int query_port(ibv_context* native, std::uint8_t port, ibv_port_attr* attr) override {
    const Lock lock{injection_->mutex};
    if (const int code = inner().query_port(native, port, attr)) return code;
    if (adapter().is_down(port)) model::show_port_state(false, *attr);
    if (const Profile* emulated = profiles(native).emulated) {
      attr->active_mtu = std::min(attr->active_mtu, mtu_of(emulated->active_mtu));
      attr->max_msg_sz = std::min(attr->max_msg_sz, emulated->max_message.value);
    }
    return 0;
  }

  int query_gid(ibv_context* native, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    const Lock lock{injection_->mutex};
    const auto actual = adapter().address_at(port, index);
    const int code = actual ? inner().query_gid(native, port, *actual, entry) : ENODATA;
    if (code == 0) entry->gid_index = index;
    return code;
  }

  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    const Lock lock{injection_->mutex};
    ibv_mr* mr =
        create("ibv_reg_mr", pd->context, {}, model::region_charge(address, length, access),
               [&] { return inner().reg_mr(pd, address, length, iova, access); });
    if (mr != nullptr) context(pd->context).registered(mr, access);
    return mr;
  }

  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    const Lock lock{injection_->mutex};
    Open& open = contexts_.at(mr->context);
    const std::uint32_t old_key = mr->lkey;
    const model::Reregistration after{*mr,    open.context.access_of(old_key), flags, address,
                                      length, static_cast<unsigned>(access)};
    errno = process_.pinned.admit("ibv_reg_mr", after.extra);
    if (errno != 0) return IBV_REREG_MR_ERR_CMD;
    if (const int result = inner().rereg_mr(mr, flags, pd, address, length, access)) return result;
    open.pins[mr] = process_.pinned.pin(after.charge);
    open.context.deregistered(old_key);
    open.context.registered(mr, after.access);
    return 0;
  }

  int dereg_mr(ibv_mr* mr) override {
    EmulatedContext& owner = context(mr->context);
    const std::uint32_t key = mr->lkey;
    const int code = destroy(mr, &Backend::dereg_mr);
    const Lock lock{injection_->mutex};
    if (code == 0) owner.deregistered(key);
    return code;
  }

  ibv_cq* create_cq(ibv_context* native, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return make_cq(native, entries,
                   [&] { return inner().create_cq(native, entries, cq_context, channel, vector); });
  }

  ibv_cq_ex* create_cq_ex(ibv_context* native, ibv_cq_init_attr_ex* attr) override {
    const Lock lock{injection_->mutex};
    if (!ExtendedPolling::serves(*attr)) {
      emulation_.caller.note(
          Traced::refusal, 0, "ibv_create_cq_ex",
          "EOPNOTSUPP, the injector passes on only the standard fields of a completion");
      return refuse(EOPNOTSUPP);
    }
    ibv_cq_ex* cq = make_cq(native, static_cast<int>(attr->cqe),
                            [&] { return inner().create_cq_ex(native, attr); });
    if (cq != nullptr) ExtendedPolling::install(*cq);
    return cq;
  }

  int resize_cq(ibv_cq* cq, int entries) override {
    const Lock lock{injection_->mutex};
    const model::Charge charge =
        model::cq_charge(profiles(cq->context).model(), cq->context, entries);
    if (const int code = process_.pinned.admit("ibv_create_cq", {charge.bytes})) return code;
    if (const int code = inner().resize_cq(cq, entries)) return code;
    contexts_.at(cq->context).pins[cq] = process_.pinned.pin(charge);
    return 0;
  }

  int destroy_cq(ibv_cq* cq) override { return destroy(cq, &Backend::destroy_cq); }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return make_srq(pd->context, attr->attr, [&] { return inner().create_srq(pd, attr); });
  }
  ibv_srq* create_srq_ex(ibv_context* native, ibv_srq_init_attr_ex* attr) override {
    return make_srq(native, attr->attr, [&] { return inner().create_srq_ex(native, attr); });
  }
  int destroy_srq(ibv_srq* srq) override { return destroy(srq, &Backend::destroy_srq); }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return make_qp(pd->context, *attr, {}, [&] { return inner().create_qp(pd, attr); });
  }

  ibv_qp* create_qp_ex(ibv_context* native, ibv_qp_init_attr_ex* attr) override {
    // The extended attributes begin with the plain ones.
    ibv_qp* qp = make_qp(native, *reinterpret_cast<ibv_qp_init_attr*>(attr), send_ops_of(*attr),
                         [&] { return inner().create_qp_ex(native, attr); });
    if (qp != nullptr && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0)
      ExtendedPosting::install(*reinterpret_cast<ibv_qp_ex*>(qp));
    return qp;
  }

  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    const Lock lock{injection_->mutex};
    ibv_qp_attr actual = *attr;
    if (const int code = (mask & IBV_QP_AV) != 0 ? translate("ibv_modify_qp", actual.ah_attr) : 0)
      return code;
    if (const int code = inner().modify_qp(qp, &actual, mask)) {
      emulation_.note_refusal("ibv_modify_qp", code, qp->qp_num);
      return code;
    }
    context(qp->context).modified(qp, *attr, mask);
    return 0;
  }

  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) override {
    if (const int code = inner().query_qp(qp, attr, mask, init)) return code;
    const Lock lock{injection_->mutex};
    const auto sends = context(qp->context).find_qp(qp->qp_num);
    if (const auto index = sends ? sends->view().gid_index() : std::nullopt)
      attr->ah_attr.grh.sgid_index = *index;
    return 0;
  }

  int destroy_qp(ibv_qp* qp) override {
    std::unique_lock lock{injection_->mutex};
    EmulatedContext& owner = context(qp->context);
    const auto sends = owner.withdraw(qp);
    lock.unlock();
    const int code = destroy(qp, &Backend::destroy_qp);
    lock.lock();
    if (code != 0) owner.put_back(sends);
    return code;
  }

  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    const Lock lock{injection_->mutex};
    ibv_ah_attr actual = *attr;
    if (const int code = translate("ibv_create_ah", actual)) return refuse(code);
    return inner().create_ah(pd, &actual);
  }

  int get_async_event(ibv_context* native, ibv_async_event* event) override {
    const Lock lock{injection_->mutex};
    EmulatedContext& open = context(native);
    const int code = open.with_device_fd([&] { return inner().get_async_event(native, event); });
    if (code != EAGAIN || open.events() == nullptr || !open.events()->pending()) return code;
    *event = open.events()->take();
    return 0;
  }

  void ack_async_event(ibv_async_event* event) override {
    // An acknowledgement that the kernel does not expect would make ibv_destroy_qp wait forever.
    {
      const Lock lock{injection_->mutex};
      for (auto& [native, open] : contexts_) {
        if (open.context.events() != nullptr && open.context.events()->acknowledge(*event)) return;
      }
    }
    inner().ack_async_event(event);
  }

  Readable wait(const WaitFor& what, Duration deadline) override {
    {
      const Lock lock{injection_->mutex};
      const AddedEvents* events = what.event != nullptr ? context(what.event).events() : nullptr;
      if (events != nullptr && events->pending()) return {.event = true};
      const ibv_cq* cq = what.completion;
      if (cq != nullptr && context(cq->context).holds_completions(cq)) return {};
    }
    return inner().wait(what, deadline);
  }

 private:
  using Lock = std::scoped_lock<ThreadGuard>;

  struct Open {
    Open(const Emulation& emulation, ibv_context* native, Profiles profiles)
        : context(emulation, native, profiles) {}

    EmulatedContext context;
    std::unordered_map<const void*, model::Pin> pins;
  };

  static std::nullptr_t refuse(int code) {
    errno = code;
    return nullptr;
  }

  model::Adapter& adapter() { return process_.cluster.adapter(process_.host, 0); }

  EmulatedContext& context(ibv_context* native) {
    const Lock lock{injection_->mutex};
    return contexts_.at(native).context;
  }
  Profiles profiles(ibv_context* native) { return context(native).profiles(); }

  /// From the program's GID index to the device's. Returns an errno value.
  int translate(std::string_view call, ibv_ah_attr& path) {
    if (path.is_global == 0) return 0;
    if (const auto actual = adapter().address_at(path.port_num, path.grh.sgid_index)) {
      path.grh.sgid_index = static_cast<std::uint8_t>(*actual);
      return 0;
    }
    emulation_.caller.note(
        Traced::refusal, 0, call,
        fmt::format("ENODATA, there is no GID at index {}", path.grh.sgid_index));
    return ENODATA;
  }

  template <class Make>
  auto make_cq(ibv_context* native, int entries, Make make) -> decltype(make()) {
    const Profile& model = profiles(native).model();
    return create("ibv_create_cq", native, admit_cq(model, entries),
                  model::cq_charge(model, native, entries), make);
  }

  template <class Make>
  ibv_srq* make_srq(ibv_context* native, const ibv_srq_attr& attr, Make make) {
    const Profile& model = profiles(native).model();
    return create("ibv_create_srq", native, admit_srq(model, attr),
                  model::srq_charge(model, native, attr), make);
  }

  /// `make` writes the granted capacities into `attr`.
  template <class Make>
  ibv_qp* make_qp(ibv_context* native, const ibv_qp_init_attr& attr, SendOps send_ops, Make make) {
    const Lock lock{injection_->mutex};
    const Profile& model = profiles(native).model();
    const QpShape shape = shape_of(attr, send_ops);
    ibv_qp* qp = create("ibv_create_qp", native, admit_qp(model, shape),
                        model::qp_charge(model, native, shape), make);
    if (qp != nullptr) context(native).created(qp, attr);
    return qp;
  }

  /// A device that acts as itself is left to make its own refusals.
  template <class Make>
  auto create(std::string_view call, ibv_context* native, const Refusal& by_profile,
              model::Charge charge, Make make) -> decltype(make()) {
    const Lock lock{injection_->mutex};
    Open& open = contexts_.at(native);
    if (by_profile && open.context.profiles().emulated != nullptr) {
      emulation_.caller.note(Traced::refusal, 0, call,
                             errno_name(by_profile.code) + ", " + by_profile.reason);
      return refuse(by_profile.code);
    }
    if (const int code = process_.pinned.admit(call, charge)) return refuse(code);
    auto* object = open.context.with_device_fd(make);
    if (object == nullptr) {
      emulation_.note_refusal(call, errno);
    } else {
      open.pins[object] = process_.pinned.pin(charge);
    }
    return object;
  }

  /// Destroying may wait for another thread to acknowledge an event, so it runs unlocked.
  template <class Object>
  int destroy(Object* object, int (Backend::*destroy_inner)(Object*)) {
    std::unique_lock lock{injection_->mutex};
    Open& open = contexts_.at(object->context);
    // Taken out first, since another thread's new object may get the address at once.
    auto pin = open.pins.extract(object);
    lock.unlock();
    const int code = (inner().*destroy_inner)(object);
    lock.lock();
    if (code == 0) open.context.destroyed(object);
    if (code != 0) open.pins.insert(std::move(pin));
    return code;
  }

  std::shared_ptr<Injection> injection_;
  std::optional<Profile> profile_;
  model::Process process_;
  Emulation emulation_;
  std::unordered_map<ibv_context*, Open> contexts_;
};

}  // namespace verbsim::detail
