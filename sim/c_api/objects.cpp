// libibverbs: creating, changing and destroying objects.
#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <verbsim/device/objects.hpp>
#include "c_api/routing.hpp"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace {

using namespace verbsim;
using namespace verbsim::c_api;

/// libibverbs exports two such functions for providers, whose header is not installed.
auto* range_function(const char* name) {
  return reinterpret_cast<int (*)(void*, std::size_t)>(find_in_rdma_core(name));
}

/// After ibv_fork_init, libibverbs keeps registered pages out of children. Its tables do that for
/// simulated regions too. Returns whether it could.
bool hide_from_children(void* address, std::size_t length, unsigned access) {
  static auto* const hide = range_function("ibv_dontfork_range");
  return (access & IBV_ACCESS_ON_DEMAND) != 0 || hide == nullptr || hide(address, length) == 0;
}

void show_to_children(void* address, std::size_t length, unsigned access) {
  const int code = errno;
  static auto* const show = range_function("ibv_dofork_range");
  if ((access & IBV_ACCESS_ON_DEMAND) == 0 && show != nullptr) show(address, length);
  errno = code;
}

/// libibverbs leaves a dma-buf's pages alone, as it does those that are paged on demand.
unsigned access_of(ibv_mr* simulated) {
  const auto& region = detail::sim::as<detail::sim::Mr>(simulated);
  return region.dmabuf ? unsigned{IBV_ACCESS_ON_DEMAND} : region.access;
}

/// Inlined, so that the call site is the program's.
template <auto Self, class Method, class Object, class... Arguments>
[[gnu::always_inline]] inline auto route(const char* name, Method method, Object* object,
                                         Arguments... arguments) {
  const detail::CallSite site;
  Backend* backend = backend_of(object);
  if (backend == nullptr) return next<Self>(name)(object, arguments...);
  const auto result = (backend->*method)(object, arguments...);
  if constexpr (std::is_integral_v<decltype(result)>) as_code(result);
  return result;
}

}  // namespace

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return route<ibv_alloc_pd>(__func__, &Backend::alloc_pd, context);
}

int ibv_dealloc_pd(ibv_pd* pd) { return route<ibv_dealloc_pd>(__func__, &Backend::dealloc_pd, pd); }

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  const bool simulated = is_simulated(pd);
  if (simulated && !hide_from_children(addr, length, access)) return nullptr;
  ibv_mr* mr = route<ibv_reg_mr_iova2>(__func__, &Backend::reg_mr, pd, addr, length, iova, access);
  if (simulated && mr == nullptr) show_to_children(addr, length, access);
  return mr;
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, std::uint64_t offset, std::size_t length, std::uint64_t iova,
                          int fd, int access) {
  const detail::CallSite site;
  Backend* backend = backend_of(pd);
  return backend != nullptr
             ? backend->reg_dmabuf_mr(pd, offset, length, iova, fd, static_cast<unsigned>(access))
             : next<ibv_reg_dmabuf_mr>(__func__)(pd, offset, length, iova, fd, access);
}

int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, std::size_t length, int access) {
  Backend* backend = backend_of(mr);
  if (backend == nullptr) return next<ibv_rereg_mr>(__func__)(mr, flags, pd, addr, length, access);
  if (!is_simulated(mr)) return backend->rereg_mr(mr, flags, pd, addr, length, access);
  const ibv_mr old = *mr;
  const unsigned old_access = access_of(mr);
  if (const int result = backend->rereg_mr(mr, flags, pd, addr, length, access)) return result;
  hide_from_children(mr->addr, mr->length, access_of(mr));
  show_to_children(old.addr, old.length, old_access);
  return 0;
}

int ibv_dereg_mr(ibv_mr* mr) {
  const ibv_mr old = *mr;
  const auto access = is_simulated(mr) ? std::optional{access_of(mr)} : std::nullopt;
  const int code = route<ibv_dereg_mr>(__func__, &Backend::dereg_mr, mr);
  if (code == 0 && access) show_to_children(old.addr, old.length, *access);
  return code;
}

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
  return route<ibv_create_comp_channel>(__func__, &Backend::create_comp_channel, context);
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
  return route<ibv_destroy_comp_channel>(__func__, &Backend::destroy_comp_channel, channel);
}

ibv_cq* ibv_create_cq(ibv_context* context, int cqe, void* cq_context, ibv_comp_channel* channel,
                      int comp_vector) {
  return route<ibv_create_cq>(__func__, &Backend::create_cq, context, cqe, cq_context, channel,
                              comp_vector);
}

int ibv_resize_cq(ibv_cq* cq, int cqe) {
  return route<ibv_resize_cq>(__func__, &Backend::resize_cq, cq, cqe);
}
int ibv_destroy_cq(ibv_cq* cq) { return route<ibv_destroy_cq>(__func__, &Backend::destroy_cq, cq); }

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  return route<ibv_create_srq>(__func__, &Backend::create_srq, pd, srq_init_attr);
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  return route<ibv_modify_srq>(__func__, &Backend::modify_srq, srq, srq_attr, srq_attr_mask);
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  return route<ibv_query_srq>(__func__, &Backend::query_srq, srq, srq_attr);
}

int ibv_destroy_srq(ibv_srq* srq) {
  return route<ibv_destroy_srq>(__func__, &Backend::destroy_srq, srq);
}

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return route<ibv_create_qp>(__func__, &Backend::create_qp, pd, qp_init_attr);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return route<ibv_modify_qp>(__func__, &Backend::modify_qp, qp, attr, attr_mask);
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask, ibv_qp_init_attr* init_attr) {
  return route<ibv_query_qp>(__func__, &Backend::query_qp, qp, attr, attr_mask, init_attr);
}

int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return route<ibv_attach_mcast>(__func__, &Backend::attach_mcast, qp, gid, lid);
}
int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return route<ibv_detach_mcast>(__func__, &Backend::detach_mcast, qp, gid, lid);
}
int ibv_destroy_qp(ibv_qp* qp) { return route<ibv_destroy_qp>(__func__, &Backend::destroy_qp, qp); }

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return route<ibv_create_ah>(__func__, &Backend::create_ah, pd, attr);
}

int ibv_destroy_ah(ibv_ah* ah) { return route<ibv_destroy_ah>(__func__, &Backend::destroy_ah, ah); }

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, std::size_t length, std::uint64_t iova,
                        int access) {
  const detail::CallSite site;
  return ibv_reg_mr_iova2(pd, addr, length, iova, static_cast<unsigned>(access));
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  const detail::CallSite site;
  return ibv_reg_mr_iova(pd, addr, length, reinterpret_cast<std::uintptr_t>(addr), access);
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  if (!is_simulated(qp)) return next<ibv_qp_to_qp_ex>(__func__)(qp);
  auto* extended = reinterpret_cast<ibv_qp_ex*>(qp);
  return extended->wr_start != nullptr ? extended : nullptr;
}

}  // extern "C"
