#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/extended_polling.hpp>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/forwarding_backend.hpp>
#include <verbsim/inject/detail/data_path.hpp>
#include <verbsim/inject/detail/limit_faults.hpp>
#include <verbsim/inject/detail/process.hpp>
#include <verbsim/profile/detail/admission.hpp>

namespace verbsim::detail {

/// The control path of one process under an injector: its limits, its emulated_profile and its
/// queues.
class InjectingBackend final : public ForwardingBackend {
 public:
  explicit InjectingBackend(InjectedProcess process)
      : ForwardingBackend(process.inner), process_(std::move(process)), book_(*process_.book) {
    const Lock lock{book_.mutex};
    book_.watchers[process_.id] = [this] {
      for (auto& [context, path] : paths_) path.catch_up();
    };
  }
  InjectingBackend(const InjectingBackend&) = delete;
  InjectingBackend& operator=(const InjectingBackend&) = delete;
  ~InjectingBackend() override {
    const Lock lock{book_.mutex};
    book_.watchers.erase(process_.id);
    // As at a process's exit.
    while (!paths_.empty()) InjectingBackend::close_device(paths_.begin()->first);
  }

  ibv_context* open_device(ibv_device* device) override {
    const Lock lock{book_.mutex};
    ibv_context* context = inner().open_device(device);
    if (context == nullptr) return nullptr;
    Persona persona{.actual = inner().profile(context)};
    if (process_.emulated_profile &&
        (persona.actual == nullptr || *persona.actual != *process_.emulated_profile)) {
      persona.emulated_profile = &*process_.emulated_profile;
    }
    try {
      paths_.try_emplace(context, process_, context, persona);
    } catch (const std::system_error& failure) {
      inner().close_device(context);
      errno = failure.code().value();
      return nullptr;
    }

    return context;
  }

  int close_device(ibv_context* context) override {
    const Lock lock{book_.mutex};
    paths_.erase(context);
    // The book holds the QPs of a whole cluster.
    if (qp_count_ != 0) {
      qp_count_ -= std::erase_if(
          book_.qps, [context](const auto& entry) { return entry.second.context == context; });
    }
    ContextTable<Backend*>::erase(context);
    return inner().close_device(context);
  }

  int query_device(ibv_context* context, ibv_device_attr* attr) override {
    const int code = inner().query_device(context, attr);
    const Profile* emulated_profile = persona(context).emulated_profile;
    if (code != 0 || emulated_profile == nullptr) return code;
    for (auto [field, limit] : {std::pair{&attr->max_qp_wr, emulated_profile->max_qp_wr},
                                {&attr->max_sge, emulated_profile->max_sge},
                                {&attr->max_cqe, emulated_profile->max_cqe},
                                {&attr->max_srq, emulated_profile->max_srq},
                                {&attr->max_srq_wr, emulated_profile->max_srq_wr},
                                {&attr->max_srq_sge, emulated_profile->max_srq_sge}}) {
      *field = static_cast<int>(std::min<std::int64_t>(*field, limit.value));
    }
    return 0;
  }

  int query_device_ex(ibv_context* context, ibv_device_attr_ex* attr) override {
    const int code = inner().query_device_ex(context, attr);
    return code != 0 ? code : query_device(context, &attr->orig_attr);
  }

  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    const int code = inner().query_port(context, port, attr);
    const Profile* emulated_profile = persona(context).emulated_profile;
    if (code != 0 || emulated_profile == nullptr) return code;
    attr->active_mtu = std::min(attr->active_mtu, mtu_of(emulated_profile->active_mtu));
    attr->max_msg_sz = std::min(attr->max_msg_sz, emulated_profile->max_message.value);
    return 0;
  }

  ibv_mr* reg_mr(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                 unsigned access) override {
    const Lock lock{book_.mutex};
    const Charge charge = region_charge(address, length, access);
    ibv_mr* mr = create(
        "ibv_reg_mr", pd->context, {}, [&] { return charge; },
        [&] { return inner().reg_mr(pd, address, length, iova, access); });
    if (mr != nullptr) paths_.at(pd->context).registered(mr, access);
    return mr;
  }

  /// The new pages are pinned before the old ones are let go.
  int rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* address, std::size_t length,
               int access) override {
    const Lock lock{book_.mutex};
    DataPath& path = paths_.at(mr->context);
    const std::uint32_t old_key = mr->lkey;
    const unsigned old_access = path.access_of(old_key);
    const unsigned allowed =
        (flags & IBV_REREG_MR_CHANGE_ACCESS) != 0 ? static_cast<unsigned>(access) : old_access;
    const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    const bool repins = moves || ((allowed ^ old_access) & IBV_ACCESS_ON_DEMAND) != 0;
    const Charge charge = moves ? region_charge(address, length, allowed)
                                : region_charge(mr->addr, mr->length, allowed);
    if (const int code = repins ? limits_.check_memlock("ibv_reg_mr", charge) : 0) {
      errno = code;
      return IBV_REREG_MR_ERR_CMD;
    }
    if (const int result = inner().rereg_mr(mr, flags, pd, address, length, access)) return result;
    limits_.ledger().replace(mr, charge);
    path.deregistered(old_key);
    path.registered(mr, allowed);
    return 0;
  }

  int dereg_mr(ibv_mr* mr) override {
    const std::uint32_t key = mr->lkey;
    return destroy(mr, &Backend::dereg_mr, [key](DataPath& path) { path.deregistered(key); });
  }

  ibv_cq* create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel,
                    int vector) override {
    return make_cq(context, entries, [&] {
      return inner().create_cq(context, entries, cq_context, channel, vector);
    });
  }

  ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* attr) override {
    const Lock lock{book_.mutex};
    if (!book_.owns_wire && !ExtendedPolling::serves(*attr)) {
      process_.note(Traced::refusal, 0, "ibv_create_cq_ex",
                    "EOPNOTSUPP, the injector passes on only the standard fields of a completion");
      return refuse(EOPNOTSUPP);
    }
    ibv_cq_ex* cq = make_cq(context, static_cast<int>(attr->cqe),
                            [&] { return inner().create_cq_ex(context, attr); });
    if (cq != nullptr) ExtendedPolling::install(*cq);
    return cq;
  }

  int resize_cq(ibv_cq* cq, int entries) override {
    const Lock lock{book_.mutex};
    const Profile& model = persona(cq->context).model();
    if (admit_cq(model, entries)) return inner().resize_cq(cq, entries);
    const Charge charge = cq_charge(cq->context, entries);
    if (const int code = limits_.check_memlock("ibv_create_cq", {charge.bytes})) return code;
    if (const int code = inner().resize_cq(cq, entries)) return code;
    limits_.ledger().replace(cq, charge);
    return 0;
  }

  int destroy_cq(ibv_cq* cq) override {
    return destroy(cq, &Backend::destroy_cq, [cq](DataPath& path) { path.destroyed_cq(cq); });
  }

  ibv_srq* create_srq(ibv_pd* pd, ibv_srq_init_attr* attr) override {
    return make_srq(pd->context, attr->attr, [&] { return inner().create_srq(pd, attr); });
  }

  ibv_srq* create_srq_ex(ibv_context* context, ibv_srq_init_attr_ex* attr) override {
    return make_srq(context, attr->attr, [&] { return inner().create_srq_ex(context, attr); });
  }

  int destroy_srq(ibv_srq* srq) override {
    return destroy(srq, &Backend::destroy_srq, [srq](DataPath& path) { path.destroyed_srq(srq); });
  }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return make_qp(pd->context, *attr, [&] { return inner().create_qp(pd, attr); });
  }

  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    // The extended attributes begin with the plain ones.
    ibv_qp* qp = make_qp(context, *reinterpret_cast<ibv_qp_init_attr*>(attr),
                         [&] { return inner().create_qp_ex(context, attr); });
    if (qp != nullptr && (attr->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) != 0) {
      ExtendedPosting::install(*reinterpret_cast<ibv_qp_ex*>(qp));
    }
    return qp;
  }

  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    const Lock lock{book_.mutex};
    if (const int code = inner().modify_qp(qp, attr, mask)) {
      process_.note_refusal("ibv_modify_qp", code, qp->qp_num);
      return code;
    }
    paths_.at(qp->context).modified(qp, *attr, mask);

    return 0;
  }

  int destroy_qp(ibv_qp* qp) override {
    // Forgotten first, so that no rule acts on it while it is being destroyed.
    std::unique_lock lock{book_.mutex};
    const KnownQp* known = book_.find_qp(index_of(process_.host), qp->qp_num);
    auto record = known != nullptr && known->native == qp ? book_.qps.extract(key_of(qp))
                                                          : decltype(book_.qps)::node_type{};
    lock.unlock();
    const int code = destroy(qp, &Backend::destroy_qp, [qp, number = qp->qp_num](DataPath& path) {
      path.destroyed_qp(qp, number);
    });
    lock.lock();
    if (code == 0 && record) --qp_count_;
    if (code != 0) book_.qps.insert(std::move(record));
    return code;
  }

  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    const Lock lock{book_.mutex};
    DataPath& path = paths_.at(context);
    path.catch_up();
    const int code = path.with_device_fd([&] { return inner().get_async_event(context, event); });
    if (code != EAGAIN || path.events() == nullptr || !path.events()->pending()) return code;
    *event = path.events()->take();
    return 0;
  }

  void ack_async_event(ibv_async_event* event) override {
    // An acknowledgement that the kernel does not expect would make ibv_destroy_qp wait forever.
    {
      const Lock lock{book_.mutex};
      for (auto& [context, path] : paths_) {
        if (path.events() != nullptr && path.events()->acknowledge(*event)) return;
      }
    }
    inner().ack_async_event(event);
  }

  Readable wait(const WaitFor& what, Duration deadline) override {
    {
      const Lock lock{book_.mutex};
      const AddedEvents* events = what.event != nullptr ? paths_.at(what.event).events() : nullptr;
      if (events != nullptr && events->pending()) return {.event = true};
      const ibv_cq* cq = what.completion;
      if (cq != nullptr && paths_.at(cq->context).holds_completions(cq)) return {};
    }
    return inner().wait(what, deadline);
  }

  Memlock memlock() override {
    const Lock lock{book_.mutex};
    return limits_.memlock();
  }

  const Profile* profile(ibv_context* context) override {
    const Persona seen = persona(context);
    return seen.emulated_profile != nullptr ? seen.emulated_profile : seen.actual;
  }

  std::uint64_t pool_capacity(std::string_view pool, std::uint64_t configured) override {
    const Lock lock{book_.mutex};
    return limits_.pool_capacity(pool, configured);
  }
  std::uint64_t pool_acquiring(std::string_view pool, std::uint64_t configured,
                               std::uint64_t in_use) override {
    const Lock lock{book_.mutex};
    return limits_.pool_acquiring(pool, configured, in_use);
  }
  void pool_held_back(std::string_view pool) override {
    const Lock lock{book_.mutex};
    limits_.pool_held_back(pool);
  }

  [[nodiscard]] const InjectedProcess& process() const { return process_; }
  /// Brought up to date. The caller holds the book's lock.
  const Incidents& incidents(ibv_context* context) {
    paths_.at(context).catch_up();
    return paths_.at(context).incidents();
  }

 private:
  using Lock = std::scoped_lock<ThreadGuard>;

  static std::nullptr_t refuse(int code) {
    errno = code;
    return nullptr;
  }

  Persona persona(ibv_context* context) {
    const Lock lock{book_.mutex};
    return paths_.at(context).persona();
  }

  [[nodiscard]] std::uint64_t key_of(const ibv_qp* qp) const {
    return RuleBook::key(index_of(process_.host), qp->qp_num);
  }

  Charge queue_charge(ibv_context* context, std::uint64_t bytes) {
    return {bytes, uses_doorbells(persona(context).model().layout) ? context : nullptr};
  }

  static Charge region_charge(const void* address, std::size_t length, unsigned access) {
    const bool pins = length != 0 && (access & IBV_ACCESS_ON_DEMAND) == 0;
    return {pins ? bytes_pinned_for(reinterpret_cast<std::uintptr_t>(address), length) : 0};
  }

  Charge cq_charge(ibv_context* context, int entries) {
    return queue_charge(
        context,
        lay_out_cq(persona(context).model().layout, static_cast<std::uint32_t>(entries)).pinned);
  }

  template <class Make>
  auto make_cq(ibv_context* context, int entries, Make make) -> decltype(make()) {
    return create(
        "ibv_create_cq", context, admit_cq(persona(context).model(), entries),
        [&] { return cq_charge(context, entries); }, make);
  }

  template <class Make>
  ibv_srq* make_srq(ibv_context* context, const ibv_srq_attr& attr, Make make) {
    const Profile& model = persona(context).model();
    return create(
        "ibv_create_srq", context, admit_srq(model, attr),
        [&] { return queue_charge(context, lay_out_srq(model, attr).pinned); }, make);
  }

  /// `make` writes the granted capacities into `attr`.
  template <class Make>
  ibv_qp* make_qp(ibv_context* context, const ibv_qp_init_attr& attr, Make make) {
    const Lock lock{book_.mutex};
    if (const int code = limits_.check_qp(attr)) return refuse(code);
    const Profile& model = persona(context).model();
    const auto price = [&] {
      return queue_charge(context,
                          lay_out_qp(model.layout, attr.qp_type, requested_capacity(attr)).pinned);
    };
    ibv_qp* qp = create("ibv_create_qp", context, admit_qp(model, attr), price, make);
    if (qp == nullptr) return nullptr;
    paths_.at(context).created(qp, attr);
    book_.qps[key_of(qp)] = {process_.id, qp, context};
    ++qp_count_;
    return qp;
  }

  /// A device that is itself is left to refuse for itself; `price` needs a request that it admits.
  template <class Price, class Make>
  auto create(std::string_view call, ibv_context* context, const Refusal& by_model, Price price,
              Make make) -> decltype(make()) {
    const Lock lock{book_.mutex};
    DataPath& path = paths_.at(context);
    if (by_model && path.persona().emulated_profile != nullptr) {
      process_.note(Traced::refusal, 0, call, errno_name(by_model.code) + ", " + by_model.reason);
      return refuse(by_model.code);
    }
    const Charge charge = by_model ? Charge{} : price();
    if (const int code = limits_.check_memlock(call, charge)) return refuse(code);
    auto* object = path.with_device_fd(make);
    if (object == nullptr) {
      process_.note_refusal(call, errno);
    } else {
      limits_.ledger().add(object, charge);
    }
    return object;
  }

  /// Destroying may wait for another thread to acknowledge an event, so it runs unlocked.
  template <class Object, class Forget>
  int destroy(Object* object, int (Backend::*destroy_inner)(Object*), Forget forget) {
    ibv_context* context = object->context;
    // Refunded first, since another thread's new object may take the address at once.
    std::unique_lock lock{book_.mutex};
    const Charge charge = limits_.ledger().remove(object);
    lock.unlock();
    const int code = (inner().*destroy_inner)(object);
    lock.lock();
    if (code == 0) {
      forget(paths_.at(context));
    } else {
      limits_.ledger().add(object, charge);
    }
    return code;
  }

  InjectedProcess process_;
  RuleBook& book_;
  LimitFaults limits_{process_};
  std::unordered_map<ibv_context*, DataPath> paths_;
  std::size_t qp_count_ = 0;  // No fewer than the book has of this process.
};

}  // namespace verbsim::detail
