#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <verbsim/core/detail/transports.hpp>
#include <verbsim/verbs/detail/modification.hpp>

// The attributes of each transition of a DC or SRD queue pair. None of them names a peer.
namespace verbsim::detail {

struct DriverAttributes {
  Retries retries{};
  Access remote_access = Access::all;
  std::uint32_t path_mtu = 0;
  std::uint8_t rnr_timer = Rc::ReadyToReceive{}.rnr_timer;
  std::uint32_t qkey = Ud::Init{}.qkey;
};

/// A DCT has nothing to send.
constexpr ibv_qp_state working_state(Transport transport) {
  return traits_of(transport).requests ? IBV_QPS_RTS : IBV_QPS_RTR;
}

inline Modification driver_to_init(Transport transport, const Port& port,
                                   const DriverAttributes& wanted) {
  if (transport == Transport::srd) return encode(Ud::Init{.qkey = wanted.qkey}, port);
  return transport == Transport::dct ? to_init(port, 0, wanted.remote_access) : to_init(port, 0, 0);
}

inline Modification driver_to_rtr(Transport transport, const Port& port,
                                  const DriverAttributes& wanted) {
  if (transport == Transport::srd) return Modification{IBV_QPS_RTR};
  // DC takes only its own end of the path from the address vector.
  Modification change = to_connected(port, {.gid = port.gid, .lid = port.lid}, wanted.path_mtu);
  change.mask &= ~(IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);
  if (transport == Transport::dct) change.mask |= IBV_QP_MIN_RNR_TIMER;
  change.attr.min_rnr_timer = wanted.rnr_timer;
  return change;
}

inline Modification driver_transition(Transport transport, ibv_qp_state to, const Port& port,
                                      const DriverAttributes& wanted = {}) {
  if (to == IBV_QPS_INIT) return driver_to_init(transport, port, wanted);
  if (to == IBV_QPS_RTR) return driver_to_rtr(transport, port, wanted);
  if (to != IBV_QPS_RTS) return Modification{to};
  Modification change = encode(Rc::ReadyToSend{wanted.retries}, port);
  if (transport == Transport::srd) change.mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY;
  return change;
}

/// Calls `apply` with each transition from `state` on.
template <class Apply>
void activate_driver_qp(Transport transport, ibv_qp_state state, const Port& port,
                        const DriverAttributes& wanted, Apply apply) {
  for (const ibv_qp_state to : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (to <= working_state(transport) && (to != IBV_QPS_INIT || state == IBV_QPS_RESET))
      apply(driver_transition(transport, to, port, wanted));
  }
}

}  // namespace verbsim::detail
