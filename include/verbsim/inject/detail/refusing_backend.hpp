#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/forwarding_backend.hpp>
#include <verbsim/inject/detail/call_faults.hpp>
#include <verbsim/inject/detail/injecting_backend.hpp>

namespace verbsim::detail {

/// The outermost layer of one process under an injector. It refuses calls, for a rule or because of
/// what has befallen the adapter, and shows ports and GIDs as incidents have left them.
class RefusingBackend final : public ForwardingBackend, private CallHooks {
 public:
  explicit RefusingBackend(InjectedProcess process)
      : RefusingBackend(std::make_shared<InjectingBackend>(std::move(process))) {}
  RefusingBackend(const RefusingBackend&) = delete;
  RefusingBackend& operator=(const RefusingBackend&) = delete;
  ~RefusingBackend() override {
    const Lock lock{book_.mutex};
    for (const auto& [object, made] : made_) --*made.live;
  }

  CallHooks* call_hooks() override { return this; }

  ibv_context* open_device(ibv_device* device) override {
    const Lock lock{book_.mutex};
    ibv_context* context =
        make("ibv_open_device", nullptr, [&] { return inner().open_device(device); });
    if (context == nullptr) return nullptr;
    made_.at(context).context = context;
    contexts_.push_back(context);
    ContextTable<Backend*>::set(context, this);
    return context;
  }
  int close_device(ibv_context* context) override {
    const Lock lock{book_.mutex};
    if (const int code = refusal("ibv_close_device")) return code;
    std::erase(contexts_, context);
    std::erase_if(made_, [context](const auto& entry) {
      if (entry.second.context == context) --*entry.second.live;
      return entry.second.context == context;
    });
    return inner().close_device(context);
  }

  int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* attr) override {
    constexpr std::uint8_t polling = 2;
    constexpr std::uint8_t disabled = 3;
    const Lock lock{book_.mutex};
    const int code = pass("ibv_query_port", context, &Backend::query_port, context, port, attr);
    if (code != 0 || !below_.incidents(context).is_down(port)) return code;
    attr->state = IBV_PORT_DOWN;
    attr->phys_state = attr->link_layer == IBV_LINK_LAYER_ETHERNET ? disabled : polling;
    return 0;
  }
  int query_gid(ibv_context* context, std::uint8_t port, std::uint32_t index,
                ibv_gid_entry* entry) override {
    const Lock lock{book_.mutex};
    if (const int code = refusal("ibv_query_gid")) return code;
    const auto actual = actual_gid(context, port, index);
    const int code = actual ? inner().query_gid(context, port, *actual, entry) : ENODATA;
    if (code == 0) entry->gid_index = index;
    return code;
  }

  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    std::unique_lock lock{book_.mutex};
    const ibv_qp_state target = (mask & IBV_QP_STATE) != 0 ? attr->qp_state : qp->state;
    // A dead adapter's driver lets QPs be shut down.
    const bool ending = target == IBV_QPS_ERR || target == IBV_QPS_RESET;
    if (const int code = refusal("ibv_modify_qp", ending ? nullptr : qp->context)) return code;
    if (const RefusedTransition no = transition_refusal(process_, *qp, target); no.code != 0) {
      lock.unlock();
      if (no.delay > Duration{}) sleep_for(no.delay);
      return no.code;
    }
    ibv_qp_attr actual = *attr;
    if (const int code =
            (mask & IBV_QP_AV) != 0 ? translate("ibv_modify_qp", qp->context, actual.ah_attr) : 0)
      return code;
    if (const int code = inner().modify_qp(qp, &actual, mask)) return code;
    if (KnownQp* known = book_.find_qp(index_of(process_.host), qp->qp_num))
      remember(*known, *attr, mask);
    return 0;
  }
  ibv_ah* create_ah(ibv_pd* pd, ibv_ah_attr* attr) override {
    return make("ibv_create_ah", pd->context, [&] {
      ibv_ah_attr actual = *attr;
      errno = translate("ibv_create_ah", pd->context, actual);
      return errno != 0 ? nullptr : inner().create_ah(pd, &actual);
    });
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
    return end("ibv_destroy_srq", &Backend::destroy_srq, srq);
  }

  ibv_qp* create_qp(ibv_pd* pd, ibv_qp_init_attr* attr) override {
    return make("ibv_create_qp", pd->context, [&] { return inner().create_qp(pd, attr); });
  }
  ibv_qp* create_qp_ex(ibv_context* context, ibv_qp_init_attr_ex* attr) override {
    return make("ibv_create_qp", context, [&] { return inner().create_qp_ex(context, attr); });
  }
  ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* attr) override {
    return make("ibv_open_qp", context, [&] { return inner().open_qp(context, attr); });
  }
  int query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) override {
    if (const int code = pass("ibv_query_qp", nullptr, &Backend::query_qp, qp, attr, mask, init))
      return code;
    const Lock lock{book_.mutex};
    const KnownQp* known = book_.find_qp(index_of(process_.host), qp->qp_num);
    if (known != nullptr && known->gid_index) attr->ah_attr.grh.sgid_index = *known->gid_index;
    return 0;
  }
  int attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return pass("ibv_attach_mcast", qp->context, &Backend::attach_mcast, qp, gid, lid);
  }
  int detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) override {
    return pass("ibv_detach_mcast", nullptr, &Backend::detach_mcast, qp, gid, lid);
  }
  int destroy_qp(ibv_qp* qp) override { return end("ibv_destroy_qp", &Backend::destroy_qp, qp); }
  int destroy_ah(ibv_ah* ah) override { return end("ibv_destroy_ah", &Backend::destroy_ah, ah); }

  int get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) override {
    return pass("ibv_get_cq_event", nullptr, &Backend::get_cq_event, channel, cq, cq_context);
  }
  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    return pass("ibv_get_async_event", nullptr, &Backend::get_async_event, context, event);
  }

 private:
  using Lock = std::scoped_lock<ThreadGuard>;

  struct Made {
    std::uint64_t* live;  // The host's count of its sort.
    const ibv_context* context;
  };

  explicit RefusingBackend(const std::shared_ptr<InjectingBackend>& below)
      : ForwardingBackend(below),
        below_(*below),
        process_(below->process()),
        book_(*process_.book) {}

  int refusal(std::string_view call) override { return refusal(call, nullptr); }

  std::optional<CmFailure> cm_failure(std::string_view call, Duration timeout) override {
    const Lock lock{book_.mutex};
    return cm_failure_for(process_, call, timeout);
  }

  void follow_gid(ibv_ah_attr& path) override {
    const Lock lock{book_.mutex};
    if (path.is_global == 0 || contexts_.empty()) return;
    if (const GidTable* table = below_.incidents(contexts_.front()).gids(path.port_num))
      path.grh.sgid_index = table->shown(path.grh.sgid_index).value_or(path.grh.sgid_index);
  }

  /// `adapter` is null for a call that works on a dead one.
  int refusal(std::string_view call, ibv_context* adapter) {
    const Lock lock{book_.mutex};
    if (adapter == nullptr || !below_.incidents(adapter).dead()) return call_error(process_, call);
    process_.note(Traced::refusal, 0, call, "EIO, the adapter has failed");
    return EIO;
  }

  template <class Method, class... Arguments>
  int pass(std::string_view call, ibv_context* adapter, Method method, Arguments... arguments) {
    const int code = refusal(call, adapter);
    return code != 0 ? code : (inner().*method)(arguments...);
  }

  template <class Create>
  auto make(std::string_view call, ibv_context* context, Create create) -> decltype(create()) {
    const Lock lock{book_.mutex};
    int code = refusal(call, context);
    if (code == 0) code = resource_refusal(process_, call);
    if (code != 0) errno = code;
    auto* object = code == 0 ? create() : nullptr;
    if (object != nullptr)
      made_.insert_or_assign(object, Made{&++book_.objects[{process_.host, call}], context});
    return object;
  }

  /// Destroying may wait for another thread, so it runs unlocked.
  template <class Object>
  int end(std::string_view call, int (Backend::*destroy)(Object*), Object* object) {
    std::unique_lock lock{book_.mutex};
    if (const int code = refusal(call)) return code;
    auto record = made_.extract(object);
    lock.unlock();
    const int code = (inner().*destroy)(object);
    lock.lock();
    if (code != 0) {
      made_.insert(std::move(record));
    } else if (!record.empty()) {
      --*record.mapped().live;
    }
    return code;
  }

  std::optional<std::uint32_t> actual_gid(ibv_context* context, std::uint8_t port,
                                          std::uint32_t index) {
    const GidTable* table = below_.incidents(context).gids(port);
    return table != nullptr ? table->actual(index) : index;
  }

  /// From the program's GID index to the device's. Returns an errno value.
  int translate(std::string_view call, ibv_context* context, ibv_ah_attr& path) {
    if (path.is_global == 0) return 0;
    if (const auto actual = actual_gid(context, path.port_num, path.grh.sgid_index)) {
      path.grh.sgid_index = static_cast<std::uint8_t>(*actual);
      return 0;
    }
    process_.note(Traced::refusal, 0, call,
                  fmt::format("ENODATA, there is no GID at index {}", path.grh.sgid_index));
    return ENODATA;
  }

  static void remember(KnownQp& known, const ibv_qp_attr& attr, int mask) {
    const auto has = [mask](int bit) { return (mask & bit) != 0; };
    if (has(IBV_QP_STATE) && attr.qp_state == IBV_QPS_RESET)
      known = {known.process, known.native, known.context};
    if (has(IBV_QP_PORT)) known.port = attr.port_num;
    if (has(IBV_QP_AV) && attr.ah_attr.is_global != 0)
      known.gid_index = attr.ah_attr.grh.sgid_index;
    if (has(IBV_QP_RNR_RETRY)) known.waits_forever_for_receives = attr.rnr_retry == 7;
  }

  InjectingBackend& below_;
  const InjectedProcess& process_;
  RuleBook& book_;
  std::vector<ibv_context*> contexts_;
  std::unordered_map<const void*, Made> made_;
};

}  // namespace verbsim::detail
