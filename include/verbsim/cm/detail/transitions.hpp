#pragma once

#include <cerrno>
#include <cstdlib>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/connection_manager.hpp>

// Takes a QP through its states as an id dictates. Each function returns an errno value.
namespace verbsim::detail {

struct ManagedQp {
  Backend& backend;
  ConnectionManager& manager;
  rdma_cm_id* id;
  ibv_qp* qp;
};

/// `own` holds the depths of an accepting side, which need not be those asked for.
inline int advance(const ManagedQp& managed, ibv_qp_state state,
                   const rdma_conn_param* own = nullptr) {
  ibv_qp_attr attr{};
  attr.qp_state = state;
  int mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT || (managed.qp->qp_type != IBV_QPT_UD && state != IBV_QPS_ERR)) {
    if (const int code = managed.manager.init_qp_attr(managed.id, &attr, &mask)) return code;
    if (CallHooks* points = managed.backend.call_hooks()) points->follow_gid(attr.ah_attr);
  } else if (state == IBV_QPS_RTS) {
    mask |= IBV_QP_SQ_PSN;
  }
  if (own != nullptr) {
    attr.max_dest_rd_atomic = own->responder_resources;
    attr.max_rd_atomic = own->initiator_depth;
  }
  return managed.backend.modify_qp(managed.qp, &attr, mask);
}

/// From RESET or INIT.
inline int advance_to_rts(const ManagedQp& managed, const rdma_conn_param* own = nullptr) {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (const int code = advance(managed, state, own)) return code;
  }
  return 0;
}

/// The errno that librdmacm's blocking calls give for an event.
inline int errno_of(const rdma_cm_event& event) {
  if (event.status == 0) return 0;
  return event.event == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : std::abs(event.status);
}

}  // namespace verbsim::detail
