// libmlx5: the functions that work without DEVX.
#include <infiniband/mlx5dv.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <string>

#include "c_api/interpose.hpp"
#include "c_api/routing.hpp"
#include "mlx5/front_end.hpp"
#include "preload/run.hpp"

namespace verbsim::preload::direct {

using c_api::as_code;
using c_api::is_simulated;

/// For a simulated device. Null sets errno, as libmlx5 does for another maker's device.
static inline mlx5::FrontEnd* front_end(const char* call) {
  const detail::CProcess* process = c_api::current_process();
  auto* found =
      process != nullptr ? dynamic_cast<mlx5::FrontEnd*>(process->backend.get()) : nullptr;
  if (found != nullptr) return found;
  if (process != nullptr && detail::has_mlx5_driver(settings().profile.view())) {
    counters().missed_direct_verbs = true;
    process->note_refusal(call,
                          fmt::format("EOPNOTSUPP, direct verbs are off{}", detail::probe_note));
  }
  errno = EOPNOTSUPP;
  return nullptr;
}

/// Of the first object that `types` names. Null for the types that only a real device has.
static inline ibv_context* context_of(const mlx5dv_obj& objects, std::uint64_t types) {
  if ((types & MLX5DV_OBJ_QP) != 0) return objects.qp.in->context;
  if ((types & MLX5DV_OBJ_CQ) != 0) return objects.cq.in->context;
  if ((types & MLX5DV_OBJ_SRQ) != 0) return objects.srq.in->context;
  if ((types & MLX5DV_OBJ_AH) != 0) return objects.ah.in->context;
  return (types & MLX5DV_OBJ_PD) != 0 ? objects.pd.in->context : nullptr;
}

/// A caller's struct may end after the last field that its mask names.
static inline void describe(const ibv_device_attr_ex& device, mlx5dv_context& out) {
  // From rdma-core 46 on, two counts follow the fields that version 44 has.
  constexpr std::uint64_t max_dc_rd_atom = 1U << 14U;
  out.version = 0;
  out.flags = 0;
  out.comp_mask &= MLX5DV_CONTEXT_MASK_DC_ODP_CAPS | max_dc_rd_atom;
  if ((out.comp_mask & MLX5DV_CONTEXT_MASK_DC_ODP_CAPS) != 0) out.dc_odp_caps = device.xrc_odp_caps;
  if ((out.comp_mask & max_dc_rd_atom) == 0) return;
  constexpr std::size_t end = offsetof(mlx5dv_context, crypto_caps) + sizeof out.crypto_caps;
  auto* counts = reinterpret_cast<std::uint64_t*>(&out) + (end + 7) / 8;
  counts[0] = static_cast<std::uint64_t>(device.orig_attr.max_qp_rd_atom);
  counts[1] = static_cast<std::uint64_t>(device.orig_attr.max_qp_init_rd_atom);
}

VERBSIM_INTERPOSE(bool, mlx5dv_is_supported, ibv_device* device) {
  if (!detail::sim::is_simulated(device)) return VERBSIM_NEXT(mlx5dv_is_supported)(device);
  return front_end("mlx5dv_is_supported") != nullptr;
}

VERBSIM_INTERPOSE(ibv_context*, mlx5dv_open_device, ibv_device* device, mlx5dv_context_attr* attr) {
  if (!detail::sim::is_simulated(device)) return VERBSIM_NEXT(mlx5dv_open_device)(device, attr);
  const detail::CallSite site;
  if (front_end("mlx5dv_open_device") == nullptr) return nullptr;
  if (attr == nullptr || (attr->flags == 0 && attr->comp_mask == 0)) return ibv_open_device(device);
  c_api::unsupported("mlx5dv_open_device with DEVX");
  if (attr->comp_mask != 0 || attr->flags != MLX5DV_CONTEXT_FLAGS_DEVX) errno = EINVAL;
  return nullptr;
}

VERBSIM_INTERPOSE(int, mlx5dv_query_device, ibv_context* context, mlx5dv_context* out) {
  if (!is_simulated(context)) return VERBSIM_NEXT(mlx5dv_query_device)(context, out);
  const detail::CallSite site;
  mlx5::FrontEnd* direct = front_end("mlx5dv_query_device");
  if (direct == nullptr) return EOPNOTSUPP;
  ibv_device_attr_ex device{};
  const int code = as_code(direct->query_device_ex(context, &device));
  if (code == 0) describe(device, *out);
  return code;
}

VERBSIM_INTERPOSE(ibv_cq_ex*, mlx5dv_create_cq, ibv_context* context, ibv_cq_init_attr_ex* attr,
                  mlx5dv_cq_init_attr* own) {
  if (!is_simulated(context)) return VERBSIM_NEXT(mlx5dv_create_cq)(context, attr, own);
  const detail::CallSite site;
  mlx5::FrontEnd* direct = front_end("mlx5dv_create_cq");
  const mlx5dv_cq_init_attr plain{};
  return direct != nullptr ? direct->create_direct_cq(context, attr, own != nullptr ? *own : plain)
                           : nullptr;
}

VERBSIM_INTERPOSE(ibv_qp*, mlx5dv_create_qp, ibv_context* context, ibv_qp_init_attr_ex* attr,
                  mlx5dv_qp_init_attr* own) {
  if (!is_simulated(context)) return VERBSIM_NEXT(mlx5dv_create_qp)(context, attr, own);
  const detail::CallSite site;
  mlx5::FrontEnd* direct = front_end("mlx5dv_create_qp");
  const mlx5dv_qp_init_attr plain{};
  return direct != nullptr ? direct->create_direct_qp(context, attr, own != nullptr ? *own : plain)
                           : nullptr;
}

VERBSIM_INTERPOSE(mlx5dv_qp_ex*, mlx5dv_qp_ex_from_ibv_qp_ex, ibv_qp_ex* qp) {
  if (qp == nullptr || !is_simulated(&qp->qp_base))
    return VERBSIM_NEXT(mlx5dv_qp_ex_from_ibv_qp_ex)(qp);
  mlx5::FrontEnd* direct = front_end("mlx5dv_qp_ex_from_ibv_qp_ex");
  return direct != nullptr ? direct->extension_of(qp) : nullptr;
}

VERBSIM_INTERPOSE(int, mlx5dv_qp_cancel_posted_send_wrs, mlx5dv_qp_ex* qp, std::uint64_t id) {
  if (!in_a_run() || !simulates()) return VERBSIM_NEXT(mlx5dv_qp_cancel_posted_send_wrs)(qp, id);
  return -c_api::unsupported("mlx5dv_qp_cancel_posted_send_wrs");
}

VERBSIM_INTERPOSE(int, mlx5dv_init_obj, mlx5dv_obj* objects, std::uint64_t types) {
  ibv_context* context = context_of(*objects, types);
  if (context == nullptr || !is_simulated(context))
    return VERBSIM_NEXT(mlx5dv_init_obj)(objects, types);
  mlx5::FrontEnd* direct = front_end("mlx5dv_init_obj");
  return direct != nullptr ? as_code(direct->init_objects(*objects, types)) : EOPNOTSUPP;
}

VERBSIM_INTERPOSE(ibv_mr*, mlx5dv_reg_dmabuf_mr, ibv_pd* pd, std::uint64_t offset,
                  std::size_t length, std::uint64_t iova, int fd, int access, int own_access) {
  if (!is_simulated(pd))
    return VERBSIM_NEXT(mlx5dv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access, own_access);
  const detail::CallSite site;
  if (front_end("mlx5dv_reg_dmabuf_mr") == nullptr) return nullptr;
  if (own_access == 0) return ibv_reg_dmabuf_mr(pd, offset, length, iova, fd, access);
  c_api::unsupported("mlx5dv_reg_dmabuf_mr with Data Direct");
  return nullptr;
}

}  // namespace verbsim::preload::direct
