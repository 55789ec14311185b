#pragma once

// The scalable reliable datagrams of Amazon's EFA. Link verbsim::srd, which brings libefa.

#include <infiniband/efadv.h>
#include <infiniband/verbs.h>

#include <concepts>
#include <cstdint>
#include <verbsim/verbs/detail/driver_queue_pair.hpp>

namespace verbsim {
namespace detail {

inline ibv_qp* create_srd_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                             const DriverQp& /*driver*/) {
  efadv_qp_init_attr own{};
  own.driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD;
  return efadv_create_qp_ex(context, attr, &own, sizeof own);
}

inline void set_srd_address(ibv_qp_ex* qp, const SendExtension& to) {
  ibv_wr_set_ud_addr(qp, const_cast<ibv_ah*>(to.ah), to.qp,  // NOLINT(*-const-cast)
                     static_cast<std::uint32_t>(to.key));
}

}  // namespace detail

/// Reliable and unordered, with one QP for all peers. It starts in RESET. Every request must be
/// signalled, and the target of a read or write needs an AddressHandle for the sender.
class SrdQueuePair : private detail::DriverQueuePair {
 public:
  /// It keeps `pd` and `cq` alive. Throws Error, also if the adapter has no SRD.
  SrdQueuePair(const ProtectionDomain& pd, const CompletionQueue& cq, const QpOptions& options = {})
      : DriverQueuePair(pd, cq, options, {detail::Transport::srd, 0, detail::create_srd_qp}) {}

  /// From RESET to RTS. `rnr_count` is for a peer with no receive posted, and 7 means forever.
  void activate(std::uint8_t rnr_count = 7) {
    DriverQueuePair::activate({.retries = {.rnr_count = rnr_count}});
  }

  /// All of the requests are posted, or none.
  template <detail::OneOf<Send, Write, Read> First, detail::OneOf<Send, Write, Read>... More>
  Posted post(const Destination& to, const First& first, const More&... more) const {
    return post_to({.ah = to.path, .key = to.qkey, .qp = to.qp_number}, detail::set_srd_address,
                   first, more...);
  }

  /// Unlike UD's, its buffers need no room for a GRH.
  template <std::same_as<Receive>... More>
  Posted post(const Receive& first, const More&... more) const {
    return detail::post_each(native(), first, more...);
  }

  using DriverQueuePair::address;
  using DriverQueuePair::capacity;
  using DriverQueuePair::modify;
  using DriverQueuePair::native;
  using DriverQueuePair::number;
  using DriverQueuePair::state;
};

}  // namespace verbsim
