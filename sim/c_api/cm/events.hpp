// Reading rdma_cm events, and what librdmacm does about each before the program sees it.
#pragma once

#include <cerrno>
#include <memory>
#include "c_api/cm/library.hpp"

namespace verbsim::c_api::cm {

inline int take_request(Channel& channel, const detail::CmEvent& taken, rdma_cm_event** shown) {
  Library& library = *channel.library;
  Id& listener = *static_cast<Id*>(taken.native.listen_id->context);
  Id& id = library.adopt(taken.native.id, channel, listener.context);
  id.qp_type = listener.qp_type;
  id.requested = taken.native.param.conn;
  id.remote_ece = taken.ece;
  library.fetch_addresses(id);
  Library::fetch_path(id);
  if (listener.synchronous && library.migrate(id, nullptr) != 0) {
    library.destroy_id(id);
    return EAGAIN;
  }
  *shown = &library.hand_out(taken, listener);
  (*shown)->id = &id;
  (*shown)->listen_id = &listener;
  return 0;
}

/// With a QP of the id's own, the library finishes the handshake.
inline void finish_connecting(Id& id, rdma_cm_event& event) {
  int code = advance_to_rts(managed(id, id.qp));
  if (code == 0) code = id.library->manager->establish(id.inner);
  if (code != 0) fail_qp(id);
  event.event = code == 0 ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_ERROR;
  // librdmacm passes on its own return value, and not the errno.
  event.status = code == 0 ? 0 : -1;
  id.failed_to_connect = code != 0;
}

/// False if the program has left the group since.
inline bool finish_joining(Id& id, rdma_cm_event& event) {
  rdma_ud_param& group = event.param.ud;
  const auto found = std::ranges::find_if(
      id.memberships, [&](const Membership& one) { return &one == group.private_data; });
  if (found == id.memberships.end()) return false;
  group.private_data = found->context;
  if (event.status != 0 || id.qp == nullptr || !found->receives) return true;
  event.status = -ibv_attach_mcast(id.qp, &group.ah_attr.grh.dgid, group.ah_attr.dlid);
  if (event.status == 0) found->attached = group.ah_attr;
  if (event.status != 0) event.event = RDMA_CM_EVENT_MULTICAST_ERROR;
  return true;
}

/// EAGAIN if the program is not to see it.
inline int show_event(Channel& channel, detail::CmEvent& taken, rdma_cm_event** shown) {
  Library& library = *channel.library;
  rdma_cm_event& event = taken.native;
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) return take_request(channel, taken, shown);
  Id& id = *static_cast<Id*>(event.id->context);
  event.id = &id;
  if (event.event == RDMA_CM_EVENT_ADDR_RESOLVED) library.fetch_addresses(id);
  if (event.event == RDMA_CM_EVENT_ROUTE_RESOLVED) Library::fetch_path(id);
  if (id.failed_to_connect &&
      (event.event == RDMA_CM_EVENT_REJECTED || event.event == RDMA_CM_EVENT_DISCONNECTED))
    return EAGAIN;
  if (event.event == RDMA_CM_EVENT_CONNECT_RESPONSE) {
    id.remote_ece = taken.ece;
    if (id.qp != nullptr) finish_connecting(id, event);
  }
  if (event.event == RDMA_CM_EVENT_REJECTED) fail_qp(id);
  const bool joining =
      event.event == RDMA_CM_EVENT_MULTICAST_JOIN || event.event == RDMA_CM_EVENT_MULTICAST_ERROR;
  if (joining && !finish_joining(id, event)) return EAGAIN;
  *shown = &library.hand_out(taken, id);
  return 0;
}

inline int take_event(Channel& channel, rdma_cm_event** shown) {
  Library& library = *channel.library;
  const Library::Lock lock{library.mutex};
  for (;;) {
    detail::CmEvent taken;
    if (const int code = library.manager->take_event(channel.inner.get(), taken)) return code;
    if (show_event(channel, taken, shown) == 0) return 0;
  }
}

inline int get_event(Channel& channel, rdma_cm_event** event) {
  if (event == nullptr) return EINVAL;
  const std::shared_ptr<Channel> kept = channel.shared_from_this();
  Library& library = *channel.library;
  return read_event(
      library.backend, channel.fd, [&] { return take_event(channel, event); },
      [&] { return library.manager->wait(channel.inner.get(), forever); });
}

/// Given what a call returned, waits for its outcome if the id is synchronous.
inline int complete(Id& id, int code) {
  if (code != 0 || !id.synchronous) return code;
  id.library->drop_held_event(id);
  code = get_event(own(id.channel), &id.event);
  return code != 0 ? code : detail::errno_of(*id.event);
}

}  // namespace verbsim::c_api::cm
