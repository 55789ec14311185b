// The rdma_cm calls that address and connect an id. Each returns an errno value.
#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <verbsim/cm/detail/address.hpp>
#include "c_api/cm/events.hpp"
#include "c_api/cm/failures.hpp"

namespace verbsim::c_api::cm {

template <auto Method, class... Arguments>
int request(Id& id, Arguments... arguments) {
  Library& library = *id.library;
  const Library::Lock lock{library.mutex};
  return (library.manager.get()->*Method)(id.inner, arguments...);
}

using Manager = detail::ConnectionManager;

/// For the calls that may bind the id.
template <auto Method, class Argument>
int request_address(Id& id, Argument argument) {
  const Library::Lock lock{id.library->mutex};
  const int code = request<Method>(id, argument);
  if (code == 0) id.library->fetch_addresses(id);
  return code;
}

/// A request that an event answers, unless a rule gives another in its place.
template <auto Method, class... Arguments>
int start(std::string_view call, int timeout_ms, Id& id, Arguments... arguments) {
  const auto failure = failure_of(call, timeout_ms);
  if (failure) id.library->manager->fail(id.inner, *failure);
  return complete(id, failure ? 0 : request<Method>(id, arguments...));
}

inline int resolve_address(Id& id, sockaddr* source, sockaddr* destination, int timeout_ms) {
  // librdmacm shows the destination at once, so a program can name it if it does not resolve.
  const auto peer = detail::sim::CmAddress::of(destination);
  if (peer.family != AF_UNSPEC && id.route.num_paths == 0)
    id.route.addr.dst_storage = detail::sim::native_address(peer, peer.named_space());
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

/// librdmacm looks only at those of the TCP port space, and before it touches the QP.
inline bool are_valid(const Id& id, const rdma_conn_param* given) {
  if (id.ps != RDMA_PS_TCP) return true;
  if (given == nullptr) return id.qp != nullptr;
  const ibv_device_attr& limits = id.library->devices.limits;
  const auto fits = [](int depth, int most) { return depth == RDMA_MAX_RESP_RES || depth <= most; };
  return fits(given->responder_resources, limits.max_qp_rd_atom) &&
         fits(given->initiator_depth, limits.max_qp_init_rd_atom);
}

inline int refuse_parameters(std::string_view call) {
  if (const detail::CProcess* process = current_process())
    process->note_refusal(call, "EINVAL, it names no QP, or more reads than the adapter allows");
  return EINVAL;
}

inline int connect(Id& id, rdma_conn_param* given) {
  if (!are_valid(id, given)) return refuse_parameters("rdma_connect");
  rdma_conn_param most{};
  most.responder_resources = most.initiator_depth = UINT8_MAX;
  rdma_conn_param offered = id.requested = offer(id, given, most);
  id.library->manager->set_ece(id.inner, id.local_ece);
  return start<&Manager::connect>("rdma_connect", 0, id, &offered);
}

inline int accept(Id& id, rdma_conn_param* given) {
  if (!are_valid(id, given)) return refuse_parameters("rdma_accept");
  rdma_conn_param offered = id.requested = offer(id, given, id.requested);
  const bool datagram = id.qp_type == IBV_QPT_UD;
  if (id.qp != nullptr && !datagram) {
    if (const int code = advance_to_rts(managed(id, id.qp), &offered)) return code;
  }
  id.library->manager->set_ece(id.inner, {id.remote_ece.vendor_id, id.local_ece.options, 0});
  const int code = request<&Manager::accept>(id, &offered);
  if (code != 0) fail_qp(id);
  return datagram ? code : complete(id, code);
}

/// A QP that the id owns has options of its own.
inline int set_local_ece(Id& id, ibv_ece* ece) {
  if (id.qp != nullptr || ece == nullptr || ece->vendor_id == 0 || ece->comp_mask != 0)
    return EINVAL;
  id.local_ece = *ece;
  return 0;
}

inline int get_remote_ece(Id& id, ibv_ece* ece) {
  if (id.qp != nullptr || ece == nullptr) return EINVAL;
  *ece = id.remote_ece;
  return 0;
}

inline int establish(Id& id) {
  return id.qp != nullptr ? EINVAL : request<&Manager::establish>(id);
}

inline int disconnect(Id& id) {
  if (const int code = fail_qp(id)) return code;
  return complete(id, request<&Manager::disconnect>(id));
}

}  // namespace verbsim::c_api::cm
