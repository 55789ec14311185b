// The rdma_cm calls that address and connect an id. Each returns an errno value.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include "c_api/cm/events.hpp"
#include "c_api/cm/failures.hpp"

namespace verbsim::c_api::cm {

template <auto Method, class... Arguments>
int request(Id& id, Arguments... arguments) {
  Library& library = *id.library;
  const Library::Lock lock{library.mutex};
  const int code = (library.manager.get()->*Method)(id.inner, arguments...);
  library.refresh(id);
  return code;
}

using Manager = detail::ConnectionManager;

/// A request that an event answers, unless a rule gives another in its place.
template <auto Method, class... Arguments>
int start(std::string_view call, int timeout_ms, Id& id, Arguments... arguments) {
  const auto failure = failure_of(call, timeout_ms);
  if (failure) id.library->manager->fail(id.inner, *failure);
  return complete(id, failure ? 0 : request<Method>(id, arguments...));
}

inline int resolve_address(Id& id, sockaddr* source, sockaddr* destination, int timeout_ms) {
  return start<&Manager::resolve_address>("rdma_resolve_addr", timeout_ms, id, source, destination,
                                          timeout_ms);
}

inline int resolve_route(Id& id, int timeout_ms) {
  return start<&Manager::resolve_route>("rdma_resolve_route", timeout_ms, id, timeout_ms);
}

/// What the program gave, with the id's QP and the greatest depths filled in.
inline rdma_conn_param offer(const Id& id, const rdma_conn_param* given,
                             const rdma_conn_param& most) {
  constexpr std::uint8_t retries = 7;
  rdma_conn_param offered =
      given != nullptr
          ? *given
          : rdma_conn_param{nullptr, 0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH, 0, retries, retries,
                            0,       0};
  const auto fill = [](std::uint8_t& depth, std::uint8_t wanted, int limit) {
    if (depth == RDMA_MAX_RESP_RES) depth = static_cast<std::uint8_t>(std::min<int>(wanted, limit));
  };
  fill(offered.responder_resources, most.responder_resources,
       id.library->devices.limits.max_qp_rd_atom);
  fill(offered.initiator_depth, most.initiator_depth,
       id.library->devices.limits.max_qp_init_rd_atom);
  if (id.qp != nullptr) {
    offered.qp_num = id.qp->qp_num;
    offered.srq = id.qp->srq != nullptr ? 1 : 0;
  }
  return offered;
}

inline bool names_no_qp(const Id& id, const rdma_conn_param* given) {
  return id.ps == RDMA_PS_TCP && id.qp == nullptr && given == nullptr;
}

inline int connect(Id& id, rdma_conn_param* given) {
  if (names_no_qp(id, given)) return EINVAL;
  rdma_conn_param most{};
  most.responder_resources = most.initiator_depth = UINT8_MAX;
  rdma_conn_param offered = offer(id, given, most);
  return start<&Manager::connect>("rdma_connect", 0, id, &offered);
}

inline int accept(Id& id, rdma_conn_param* given) {
  if (names_no_qp(id, given)) return EINVAL;
  rdma_conn_param offered = offer(id, given, id.requested);
  if (id.qp_type == IBV_QPT_UD) return request<&Manager::accept>(id, &offered);
  if (const int code = id.qp != nullptr ? advance_to_rts(managed(id, id.qp), &offered) : 0)
    return code;
  const int code = request<&Manager::accept>(id, &offered);
  if (code != 0) fail_qp(id);
  return complete(id, code);
}

inline int establish(Id& id) {
  return id.qp != nullptr ? EINVAL : request<&Manager::establish>(id);
}

inline int disconnect(Id& id) {
  if (const int code = fail_qp(id)) return code;
  return complete(id, request<&Manager::disconnect>(id));
}

}  // namespace verbsim::c_api::cm
