// libibverbs: what only a real device can do. A simulated object would crash the real functions.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include "c_api/interpose.hpp"
#include "c_api/routing.hpp"

namespace {

using namespace verbsim;
using namespace verbsim::c_api;

template <auto Self, class Object, class... Arguments>
auto real_only(const char* name, Object* object, Arguments... arguments) {
  using Result = decltype(Self(object, arguments...));
  if (!is_simulated(object)) return next<Self>(name)(object, arguments...);
  const int code = unsupported(name);
  if constexpr (std::is_integral_v<Result>) {
    return code;
  } else {
    return Result();
  }
}

}  // namespace

extern "C" {

int ibv_query_ece(ibv_qp* qp, ibv_ece* ece) { return real_only<ibv_query_ece>(__func__, qp, ece); }

int ibv_set_ece(ibv_qp* qp, ibv_ece* ece) { return real_only<ibv_set_ece>(__func__, qp, ece); }

ibv_pd* ibv_import_pd(ibv_context* context, std::uint32_t pd_handle) {
  return real_only<ibv_import_pd>(__func__, context, pd_handle);
}

void ibv_unimport_pd(ibv_pd* pd) { real_only<ibv_unimport_pd>(__func__, pd); }

ibv_mr* ibv_import_mr(ibv_pd* pd, std::uint32_t mr_handle) {
  return real_only<ibv_import_mr>(__func__, pd, mr_handle);
}

void ibv_unimport_mr(ibv_mr* mr) { real_only<ibv_unimport_mr>(__func__, mr); }

ibv_dm* ibv_import_dm(ibv_context* context, std::uint32_t dm_handle) {
  return real_only<ibv_import_dm>(__func__, context, dm_handle);
}

int ibv_resolve_eth_l2_from_gid(ibv_context* context, ibv_ah_attr* attr, std::uint8_t* eth_mac,
                                std::uint16_t* vid) {
  return real_only<ibv_resolve_eth_l2_from_gid>(__func__, context, attr, eth_mac, vid);
}

/// A packet's last bytes land last, but those before them in any order.
int ibv_query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode op, std::uint32_t flags) {
  return is_simulated(qp) ? 0 : next<ibv_query_qp_data_in_order>(__func__)(qp, op, flags);
}

ibv_context* ibv_import_device(int cmd_fd) {
  const detail::CProcess* process = current_process();
  if (process == nullptr || !process->device.empty())
    return detail::call_library(next<ibv_import_device>(__func__), cmd_fd);
  unsupported(__func__);
  return nullptr;
}

}  // extern "C"

// From IBVERBS_1.15 on. Functions that start from a DMA handle, device memory or a completion
// counter are left to libibverbs, as only a real device can have made one.

VERBSIM_INTERPOSE(void*, ibv_alloc_dmah, ibv_context* context, void* attr) {
  return real_only<own_ibv_alloc_dmah>("ibv_alloc_dmah", context, attr);
}

VERBSIM_INTERPOSE(int, _ibv_query_comp_cntr_caps, ibv_context* context, void* caps,
                  std::size_t size) {
  std::memset(caps, 0, size);
  return real_only<own__ibv_query_comp_cntr_caps>("_ibv_query_comp_cntr_caps", context, caps, size);
}

VERBSIM_INTERPOSE(void*, ibv_create_comp_cntr, ibv_context* context, void* attr) {
  return real_only<own_ibv_create_comp_cntr>("ibv_create_comp_cntr", context, attr);
}

VERBSIM_INTERPOSE(int, ibv_qp_attach_comp_cntr, ibv_qp* qp, void* counter, void* attr) {
  return real_only<own_ibv_qp_attach_comp_cntr>("ibv_qp_attach_comp_cntr", qp, counter, attr);
}
