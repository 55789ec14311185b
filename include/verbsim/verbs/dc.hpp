#pragma once

// Mellanox's dynamically connected transport. Link verbsim::dc, which brings libmlx5.

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <verbsim/verbs/detail/driver_queue_pair.hpp>

namespace verbsim {
namespace detail {

inline ibv_qp* create_dc_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                            const DriverQp& driver) {
  mlx5dv_qp_init_attr own{};
  own.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC;
  own.dc_init_attr.dc_type =
      driver.transport == Transport::dci ? MLX5DV_DCTYPE_DCI : MLX5DV_DCTYPE_DCT;
  own.dc_init_attr.dct_access_key = driver.access_key;
  return mlx5dv_create_qp(context, attr, &own);
}

inline void set_dc_address(ibv_qp_ex* qp, const SendExtension& to) {
  mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(qp), const_cast<ibv_ah*>(to.ah), to.qp,
                        to.key);  // NOLINT(*-const-cast)
}

}  // namespace detail

/// Where a DC request goes: an AddressHandle's destination for a DcTarget, and that target's key.
struct DcDestination {
  Destination target;            ///< From an AddressHandle for the target's `address()`.
  std::uint64_t access_key = 0;  ///< As the target was given it.
};

/// Takes requests from any number of initiators. It is ready as soon as it is made.
class DcTarget : private detail::DriverQueuePair {
 public:
  /// Its receives come from `srq`, and complete on `cq`.
  DcTarget(const ProtectionDomain& pd, const CompletionQueue& cq, const SharedReceiveQueue& srq,
           std::uint64_t access_key, Access remote_access = Access::all)
      : DriverQueuePair(pd, cq, {.capacity = {0, 0, 0, 0, 0}, .srq = &srq},
                        {detail::Transport::dct, access_key, detail::create_dc_qp}) {
    activate({.remote_access = remote_access});
  }

  /// Its `address()`, `native()`, `number()` and `state()` are as QueuePair's.
  using DriverQueuePair::address;
  using DriverQueuePair::native;
  using DriverQueuePair::number;
  using DriverQueuePair::state;
};

/// Sends reliably and in order, to a target that each request names. It starts in RESET.
class DcInitiator : private detail::DriverQueuePair {
 public:
  /// It keeps `pd` and `cq` alive. Throws Error, also if the adapter has no DC.
  DcInitiator(const ProtectionDomain& pd, const CompletionQueue& cq, const QpOptions& options = {})
      : DriverQueuePair(pd, cq, options, {detail::Transport::dci, 0, detail::create_dc_qp}) {}

  /// From RESET to RTS. After an error, reset it and call this again.
  void activate(const Retries& retries = {}) { DriverQueuePair::activate({.retries = retries}); }

  /// All of the requests are posted, or none.
  template <detail::OneOf<Send, Write, Read, FetchAdd, CompareSwap> First,
            detail::OneOf<Send, Write, Read, FetchAdd, CompareSwap>... More>
  Posted post(const DcDestination& to, const First& first, const More&... more) const {
    return post_to({.ah = to.target.path, .key = to.access_key, .qp = to.target.qp_number},
                   detail::set_dc_address, first, more...);
  }

  using DriverQueuePair::capacity;
  using DriverQueuePair::modify;
  using DriverQueuePair::native;
  using DriverQueuePair::number;
  using DriverQueuePair::state;
};

}  // namespace verbsim
