#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <new>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/core/detail/forwarding_backend.hpp>

#include "mlx5/creation.hpp"
#include "mlx5/extended_qp.hpp"
#include "mlx5/rings.hpp"

namespace verbsim::mlx5 {

/// libmlx5's direct verbs, as the top layer of a process on the simulated adapter. Someone must
/// call `serve`, since a program that has its rings makes no calls to post or poll.
class FrontEnd final : public detail::ForwardingBackend {
 public:
  /// `device` lies under `below`.
  FrontEnd(std::shared_ptr<Backend> below, sim::SimulatedBackend& device)
      : ForwardingBackend(std::move(below)), device_(device) {}
  FrontEnd(const FrontEnd&) = delete;
  FrontEnd& operator=(const FrontEnd&) = delete;
  ~FrontEnd() override {  // NOLINT(bugprone-exception-escape): its formats are checked literals.
    while (!contexts_.empty() && close_device(contexts_.begin()->first) == 0) {
    }
    device_.turn()->on_no_receive = {};
  }

  /// Hears that the program has asked to see a queue.
  std::function<void()> on_new_ring = [] {};

  /// How many doorbells there are to watch.
  [[nodiscard]] std::size_t ring_count() {
    const Turn turn{device_};
    std::size_t count = 0;
    for (const auto& [context, rings] : contexts_) count += rings.size();
    return count;
  }

  /// Posts what has been rung, and writes what has completed. False if there was nothing.
  bool serve() {
    const Turn turn{device_};
    bool busy = false;
    for (auto& [context, rings] : contexts_) busy |= rings.serve();
    return busy;
  }

  // mlx5dv's calls.

  ibv_cq_ex* create_direct_cq(ibv_context* context, ibv_cq_init_attr_ex* attr,
                              const mlx5dv_cq_init_attr& own) {
    if (refuses("mlx5dv_create_cq", check_cq(own))) return nullptr;
    ibv_cq_ex* cq = create_cq_ex(context, attr);
    const Turn turn{device_};
    if (cq != nullptr && (own.comp_mask & MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE) != 0)
      part_of<CqPart>(sim::as<sim::Cq>(ibv_cq_ex_to_cq(cq))).cqe_size = own.cqe_size;
    return cq;
  }

  ibv_qp* create_direct_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                           const mlx5dv_qp_init_attr& own) {
    if (refuses("mlx5dv_create_qp", check_qp(*attr, own))) return nullptr;
    const auto driver = driver_qp_of(own);
    ibv_qp* qp = driver ? create_driver_qp(context, attr, *driver) : create_qp_ex(context, attr);
    if (qp == nullptr) return nullptr;
    const Turn turn{device_};
    part(qp).create_flags = create_flags_of(own);
    // The adapter makes a DCT only as it goes to RTR, so its number is not known before.
    if (driver && driver->transport == Transport::dct) hide_number(qp);
    return qp;
  }

  mlx5dv_qp_ex* extension_of(ibv_qp_ex* qp) {
    const Turn turn{device_};
    ExtendedQp& extension = part(&qp->qp_base).extension;
    if (extension.verbs == nullptr) install(extension, qp);
    return &extension;
  }

  /// Returns an errno value.
  int init_objects(const mlx5dv_obj& objects, std::uint64_t types) {
    constexpr std::uint64_t with_rings = MLX5DV_OBJ_QP | MLX5DV_OBJ_CQ | MLX5DV_OBJ_SRQ;
    if ((types & ~(with_rings | MLX5DV_OBJ_AH | MLX5DV_OBJ_PD)) != 0) {
      refuses("mlx5dv_init_obj", {EOPNOTSUPP, "that type of object is not simulated"});
      return EOPNOTSUPP;
    }
    const Turn turn{device_};
    try {
      expose(objects, types);
    } catch (const std::bad_alloc&) {
      return ENOMEM;
    }
    if ((types & with_rings) != 0) on_new_ring();
    return 0;
  }

  // Backend's calls. What the program has rung before one of them has reached the adapter.

  ibv_context* open_device(ibv_device* device) override {
    ibv_context* context = inner().open_device(device);
    if (context != nullptr) detail::ContextTable<Backend*>::set(context, this);
    return context;
  }

  int close_device(ibv_context* context) override {
    const Turn turn{device_};
    serve();
    std::erase_if(hidden_numbers_, [context](const auto& hidden) {
      if (hidden.first->context == context) hidden.first->qp_num = hidden.second;
      return hidden.first->context == context;
    });
    if (const int code = inner().close_device(context)) return code;
    contexts_.erase(context);
    detail::ContextTable<Backend*>::erase(context);
    return 0;
  }

  int modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask) override {
    const bool was_hidden = before_change(qp);
    const int code = inner().modify_qp(qp, attr, mask);
    const Turn turn{device_};
    if (was_hidden && qp->state < IBV_QPS_RTR) hide_number(qp);
    if (Rings* rings = find_rings(qp)) {
      if (code == 0 && qp->state == IBV_QPS_RESET) rings->reset(qp);
      rings->serve();
    }
    return code;
  }

  int dereg_mr(ibv_mr* mr) override {
    serve();
    return inner().dereg_mr(mr);
  }

  int resize_cq(ibv_cq* cq, int entries) override {
    const Refusal no{EOPNOTSUPP, "resizing a CQ whose ring the program has is not simulated"};
    return sim::as<sim::Cq>(cq).has_ring && refuses("ibv_resize_cq", no)
               ? no.code
               : inner().resize_cq(cq, entries);
  }

  int destroy_qp(ibv_qp* qp) override {
    const bool was_hidden = before_change(qp);
    const ibv_qp gone = *qp;
    // It may wait for another thread, so it runs outside a turn.
    const int code = inner().destroy_qp(qp);
    const Turn turn{device_};
    if (code != 0 && was_hidden) hide_number(qp);
    if (Rings* rings = code == 0 ? find_rings(&gone) : nullptr)
      rings->purge_completions(gone.qp_num, gone.send_cq, gone.recv_cq);
    return code;
  }

  int get_async_event(ibv_context* context, ibv_async_event* event) override {
    const int code = inner().get_async_event(context, event);
    // The CQEs that came before an event are there when it is read.
    if (code == 0) serve();
    return code;
  }

 private:
  using Turn = sim::SimulatedBackend::Turn;

  bool refuses(std::string_view call, const Refusal& no) {
    if (no) errno = device_.turn()->state().refuse(call, no);
    return no.code != 0;
  }

  static QpPart& part(ibv_qp* qp) { return part_of<QpPart>(sim::as<sim::Qp>(qp)); }

  void hide_number(ibv_qp* qp) { hidden_numbers_[qp] = std::exchange(qp->qp_num, 0); }

  /// Gives the QP its number back, and returns whether that was hidden.
  bool before_change(ibv_qp* qp) {
    const Turn turn{device_};
    if (Rings* rings = find_rings(qp)) rings->serve();
    const auto hidden = hidden_numbers_.extract(qp);
    if (hidden) qp->qp_num = hidden.mapped();
    return !hidden.empty();
  }

  template <class Object>
  Rings* find_rings(Object* object) {
    const auto found = contexts_.find(object->context);
    return found != contexts_.end() ? &found->second : nullptr;
  }

  /// Until a context has rings, its posts and polls do not pass through this layer.
  Rings& rings_of(ibv_context* context) {
    const auto [found, is_new] = contexts_.try_emplace(context, device_, inner(), context);
    if (!is_new) return found->second;
    device_.turn()->on_no_receive = [this](sim::Qp& qp) {
      if (Rings* rings = find_rings(&qp)) rings->fetch_receives_for(&qp);
    };
    return found->second;
  }

  void expose(const mlx5dv_obj& objects, std::uint64_t types) {
    const auto has = [types](std::uint64_t type) { return (types & type) != 0; };
    if (has(MLX5DV_OBJ_QP)) rings_of(objects.qp.in->context).expose(objects.qp.in, *objects.qp.out);
    if (has(MLX5DV_OBJ_CQ)) rings_of(objects.cq.in->context).expose(objects.cq.in, *objects.cq.out);
    if (has(MLX5DV_OBJ_SRQ))
      rings_of(objects.srq.in->context).expose(objects.srq.in, *objects.srq.out);
    if (has(MLX5DV_OBJ_PD)) *objects.pd.out = {objects.pd.in->handle + 1, 0};
    if (!has(MLX5DV_OBJ_AH)) return;
    auto& handle = sim::as<sim::Ah>(objects.ah.in);
    const bool ethernet = device_.profile(handle.context)->network == Network::roce;
    *objects.ah.out = {&(part_of<mlx5_wqe_av>(handle) = address_vector(handle.path, ethernet)), 0};
  }

  sim::SimulatedBackend& device_;
  std::map<ibv_context*, Rings> contexts_;  // Those that have rings.
  std::map<ibv_qp*, std::uint32_t> hidden_numbers_;
};

}  // namespace verbsim::mlx5
