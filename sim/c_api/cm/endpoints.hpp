// The queues that librdmacm makes for an id, and its synchronous endpoints.
#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <utility>
#include "c_api/cm/connecting.hpp"

namespace verbsim::c_api::cm {

/// The program may have made one CQ or channel serve both directions.
inline void destroy_cqs(Id& id) {
  if (id.send_cq != nullptr && id.send_cq != id.recv_cq) ibv_destroy_cq(id.send_cq);
  if (id.recv_cq != nullptr) ibv_destroy_cq(id.recv_cq);
  if (id.send_cq_channel != nullptr && id.send_cq_channel != id.recv_cq_channel)
    ibv_destroy_comp_channel(id.send_cq_channel);
  if (id.recv_cq_channel != nullptr) ibv_destroy_comp_channel(id.recv_cq_channel);
  id.send_cq = id.recv_cq = nullptr;
  id.send_cq_channel = id.recv_cq_channel = nullptr;
}

/// Where `wanted` names no CQ, gives it the id's, which is made if need be.
inline int supply_cq(Id& id, ibv_cq*& wanted, std::uint32_t entries, ibv_cq*& cq,
                     ibv_comp_channel*& channel) {
  if (wanted != nullptr) return cq == nullptr || cq == wanted ? 0 : EINVAL;
  if (cq == nullptr && entries != 0) {
    channel = ibv_create_comp_channel(id.verbs);
    if (channel == nullptr) return errno;
    cq = ibv_create_cq(id.verbs, static_cast<int>(entries), static_cast<rdma_cm_id*>(&id), channel,
                       0);
    if (cq == nullptr) return errno;
  }
  wanted = cq;
  return 0;
}

inline int start_qp(Id& id, ibv_qp_init_attr_ex& attr) {
  if (const int code =
          supply_cq(id, attr.recv_cq, attr.cap.max_recv_wr, id.recv_cq, id.recv_cq_channel))
    return code;
  if (const int code =
          supply_cq(id, attr.send_cq, attr.cap.max_send_wr, id.send_cq, id.send_cq_channel))
    return code;
  if (attr.srq == nullptr) attr.srq = id.srq;
  ibv_qp* qp = ibv_create_qp_ex(id.verbs, &attr);
  if (qp == nullptr) return errno;
  // They would now be the QP's, and no simulated QP has any.
  id.local_ece = {};
  if (const int code = id.qp_type == IBV_QPT_UD ? advance_to_rts(managed(id, qp))
                                                : advance(managed(id, qp), IBV_QPS_INIT)) {
    ibv_destroy_qp(qp);
    return code;
  }
  id.pd = qp->pd;
  id.qp = qp;
  return 0;
}

inline int create_qp_ex(Id& id, ibv_qp_init_attr_ex* attr) {
  if (id.qp != nullptr || id.verbs == nullptr) return EINVAL;
  if ((attr->comp_mask & IBV_QP_INIT_ATTR_PD) == 0 || attr->pd == nullptr) attr->pd = id.pd;
  attr->comp_mask |= IBV_QP_INIT_ATTR_PD;
  if (attr->pd->context != id.verbs) return EINVAL;
  const int code = start_qp(id, *attr);
  if (code != 0) destroy_cqs(id);
  return code;
}

inline int create_qp(Id& id, ibv_pd* pd, ibv_qp_init_attr* attr) {
  // The extended attributes begin with the plain ones, whose padding they use.
  constexpr std::size_t shared = offsetof(ibv_qp_init_attr_ex, comp_mask);
  ibv_qp_init_attr_ex extended{};
  std::memcpy(&extended, attr, shared);
  extended.comp_mask = IBV_QP_INIT_ATTR_PD;
  extended.pd = pd;
  const int code = create_qp_ex(id, &extended);
  std::memcpy(attr, &extended, shared);
  return code;
}

inline void destroy_qp(Id& id) {
  if (id.qp != nullptr) ibv_destroy_qp(std::exchange(id.qp, nullptr));
  destroy_cqs(id);
}

inline int create_srq(Id& id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  if (id.verbs == nullptr) return EINVAL;
  id.srq = ibv_create_srq(pd != nullptr ? pd : id.pd, attr);
  return id.srq != nullptr ? 0 : errno;
}

inline int create_srq_ex(Id& id, ibv_srq_init_attr_ex* attr) {
  if ((attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE) == 0) return EINVAL;
  if (attr->srq_type != IBV_SRQT_BASIC) return unsupported("rdma_create_srq_ex");
  ibv_srq_init_attr plain{attr->srq_context, attr->attr};
  const int code =
      create_srq(id, (attr->comp_mask & IBV_SRQ_INIT_ATTR_PD) != 0 ? attr->pd : nullptr, &plain);
  attr->attr = plain.attr;
  return code;
}

inline void destroy_srq(Id& id) {
  if (id.srq != nullptr) ibv_destroy_srq(std::exchange(id.srq, nullptr));
}

inline void destroy_endpoint(Id& id) {
  destroy_qp(id);
  destroy_srq(id);
  id.library->destroy_id(id);
}

inline int start_endpoint(Id& id, const rdma_addrinfo& where, ibv_pd* pd, ibv_qp_init_attr* attr) {
  constexpr int timeout_ms = 2000;
  const auto type = static_cast<ibv_qp_type>(where.ai_qp_type);
  if (id.ps == RDMA_PS_IB) {
    if (const int code = request<&Manager::set_qp_type>(id, type)) return code;
    id.qp_type = type;
  }
  if ((where.ai_flags & RAI_PASSIVE) != 0) {
    id.pd = pd;
    if (attr != nullptr) id.qp_for_requests.emplace(*attr).qp_type = type;
    return request_address<&Manager::bind>(id, where.ai_src_addr);
  }
  if (const int code = resolve_address(id, where.ai_src_addr, where.ai_dst_addr, timeout_ms))
    return code;
  if (const int code = resolve_route(id, timeout_ms)) return code;
  if (attr == nullptr) return 0;
  attr->qp_type = type;
  return create_qp(id, pd, attr);
}

inline int create_endpoint(Library& library, rdma_cm_id** created, const rdma_addrinfo& where,
                           ibv_pd* pd, ibv_qp_init_attr* attr) {
  rdma_cm_id* id = nullptr;
  if (const int code = library.create_id(nullptr, &id, nullptr,
                                         static_cast<rdma_port_space>(where.ai_port_space)))
    return code;
  if (const int code = start_endpoint(own(id), where, pd, attr)) {
    destroy_endpoint(own(id));
    return code;
  }
  *created = id;
  return 0;
}

inline int get_request(Id& listener, rdma_cm_id** requester) {
  if (!listener.synchronous) return EINVAL;
  if (const int code = complete(listener, 0)) return code;
  if (listener.event->event != RDMA_CM_EVENT_CONNECT_REQUEST) return EINVAL;
  Id& id = own(listener.event->id);
  if (std::optional<ibv_qp_init_attr> attr = listener.qp_for_requests) {
    if (const int code = create_qp(id, listener.pd, &*attr)) return code;
  }
  id.event = std::exchange(listener.event, nullptr);
  *requester = &id;
  return 0;
}

}  // namespace verbsim::c_api::cm
