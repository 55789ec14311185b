#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <verbsim/core/detail/transports.hpp>
#include <verbsim/core/names.hpp>

namespace verbsim::detail {

/// What `ibv_qp_init_attr_ex` cannot say of a QP whose type is `IBV_QPT_DRIVER`.
struct DriverQp {
  Transport transport = Transport::dci;
  std::uint64_t access_key = 0;  // Of a DCT.
  /// Calls the vendor's library, which only the code that sets this has to link.
  ibv_qp* (*create_on_real_device)(ibv_context*, ibv_qp_init_attr_ex*, const DriverQp&) = nullptr;
};

/// As rules and messages name it.
constexpr ibv_qp_type type_of(Transport transport) {
  if (transport == Transport::srd) return qp_type_srd;
  return traits_of(transport).type == IBV_QPT_DRIVER ? qp_type_dc : traits_of(transport).type;
}

}  // namespace verbsim::detail
