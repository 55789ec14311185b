// librdmacm's entry points.
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <rdma/rsocket.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include "c_api/cm/address_info.hpp"
#include "c_api/cm/endpoints.hpp"
#include "c_api/cm/multicast.hpp"
#include "c_api/cm/written_events.hpp"
#include "c_api/interpose.hpp"

namespace {

using namespace verbsim;
using namespace verbsim::c_api;
using cm::Manager;
using cm::own;

/// Null where the calls are the real library's.
cm::Library* current_library() {
  detail::CProcess* process = current_process();
  if (process == nullptr || process->uses_librdmacm) return nullptr;
  static constinit std::mutex mutex;
  const std::scoped_lock lock{mutex};
  if (!process->cm_library) process->cm_library = std::make_shared<cm::Library>(*process->backend);
  return static_cast<cm::Library*>(process->cm_library.get());
}

/// Passes on `result`, which is 0 if the call succeeded.
int note_server(int result, bool visited) {
  const detail::CProcess* process = current_process();
  if (result == 0 && process != nullptr && process->note_server) process->note_server(visited);
  return result;
}

template <auto Self, class Action, class... Arguments>
int on_id(const char* name, Action action, rdma_cm_id* id, Arguments... arguments) {
  if (refused(name)) return -1;
  if (current_library() == nullptr) return next<Self>(name)(id, arguments...);
  return as_minus_one(own(id).inner != nullptr ? action(own(id), arguments...) : EBADF);
}

/// For the calls that `cm-failure` can answer.
template <auto Self, class Action, class... Arguments>
int start(const char* name, int timeout_ms, Action action, rdma_cm_id* id, Arguments... arguments) {
  const auto failure =
      current_library() == nullptr ? cm::failure_of(name, timeout_ms) : std::nullopt;
  if (failure) cm::DoomedIds::instance().doom(id, *failure);
  const int result = on_id<Self>(name, action, id, arguments...);
  if (failure && result != 0) cm::DoomedIds::instance().release(id);
  return result;
}

template <auto Self, auto Method, class... Arguments>
int forward(const char* name, rdma_cm_id* id, Arguments... arguments) {
  return on_id<Self>(name, cm::request<Method, Arguments...>, id, arguments...);
}

template <auto Self>
void destroy(const char* name, void (*action)(cm::Id&), rdma_cm_id* id) {
  if (current_library() != nullptr) {
    action(own(id));
  } else {
    next<Self>(name)(id);
  }
}

}  // namespace

extern "C" {

ibv_context** rdma_get_devices(int* num_devices) {
  cm::Library* library = current_library();
  if (library == nullptr) return next<rdma_get_devices>(__func__)(num_devices);
  const cm::Library::Lock lock{library->mutex};
  const std::vector<ibv_context*> contexts = library->devices.open_all();
  if (num_devices != nullptr) *num_devices = static_cast<int>(contexts.size());
  if (contexts.empty()) return nullptr;
  auto** list = new ibv_context* [contexts.size() + 1] {};
  std::ranges::copy(contexts, list);
  return list;
}

void rdma_free_devices(ibv_context** list) {
  if (current_library() != nullptr) {
    delete[] list;
  } else {
    next<rdma_free_devices>(__func__)(list);
  }
}

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** res) {
  if (refused(__func__)) return -1;
  if (current_library() == nullptr)
    return next<rdma_getaddrinfo>(__func__)(node, service, hints, res);
  if (node == nullptr && service == nullptr && hints == nullptr) return as_minus_one(EINVAL);
  return cm::get_address_info(node, service, hints != nullptr ? *hints : rdma_addrinfo{}, res);
}

rdma_event_channel* rdma_create_event_channel() {
  if (refused(__func__)) return nullptr;
  cm::Library* library = current_library();
  if (library == nullptr) return next<rdma_create_event_channel>(__func__)();
  rdma_event_channel* channel = nullptr;
  as_code(library->create_channel(&channel));
  return channel;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  if (current_library() != nullptr) {
    own(channel).library->destroy_channel(own(channel));
  } else {
    next<rdma_destroy_event_channel>(__func__)(channel);
  }
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (refused(__func__)) return -1;
  const bool real = current_library() == nullptr;
  const int result = real ? next<rdma_get_cm_event>(__func__)(channel, event)
                          : as_minus_one(cm::get_event(own(channel), event));
  if (result != 0) return result;
  if (real) cm::DoomedIds::instance().rewrite(**event);
  return (*event)->listen_id != nullptr ? note_server(0, true) : 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  if (current_library() == nullptr) return next<rdma_ack_cm_event>(__func__)(event);
  if (event == nullptr) return as_minus_one(EINVAL);
  auto& handed_out = *static_cast<cm::Event*>(event);
  handed_out.counted_on->library->acknowledge(handed_out);
  return 0;
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  if (refused(__func__)) return -1;
  cm::Library* library = current_library();
  if (library == nullptr) return next<rdma_create_id>(__func__)(channel, id, context, ps);
  if (channel != nullptr) library = own(channel).library;
  return as_minus_one(library->create_id(channel, id, context, ps));
}

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd,
                   ibv_qp_init_attr* qp_init_attr) {
  if (refused(__func__)) return -1;
  cm::Library* library = current_library();
  if (library == nullptr) return next<rdma_create_ep>(__func__)(id, res, pd, qp_init_attr);
  return as_minus_one(cm::create_endpoint(*library, id, *res, pd, qp_init_attr));
}

int rdma_destroy_id(rdma_cm_id* id) {
  if (current_library() != nullptr) return own(id).library->destroy_id(own(id));
  cm::DoomedIds::instance().release(id);
  return next<rdma_destroy_id>(__func__)(id);
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  const auto migrate = [](cm::Id& moved, rdma_event_channel* to) {
    return moved.library->migrate(moved, to);
  };
  return on_id<rdma_migrate_id>(__func__, migrate, id, channel);
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  return on_id<rdma_bind_addr>(__func__, cm::request_address<&Manager::bind, sockaddr*>, id, addr);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  return note_server(
      on_id<rdma_listen>(__func__, cm::request_address<&Manager::listen, int>, id, backlog), false);
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, std::size_t optlen) {
  return forward<rdma_set_option, &Manager::set_option>(__func__, id, level, optname, optval,
                                                        optlen);
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  const int result =
      forward<rdma_init_qp_attr, &Manager::init_qp_attr>(__func__, id, qp_attr, qp_attr_mask);
  detail::CallHooks* points = call_hooks();
  if (result == 0 && points != nullptr && (*qp_attr_mask & IBV_QP_AV) != 0)
    points->follow_gid(qp_attr->ah_attr);
  return result;
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  return forward<rdma_reject, &Manager::reject>(__func__, id, private_data, private_data_len);
}

int rdma_reject_ece(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  return forward<rdma_reject_ece, &Manager::reject_ece>(__func__, id, private_data,
                                                        private_data_len);
}

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return forward<rdma_notify, &Manager::notify>(__func__, id, event);
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int timeout_ms) {
  return start<rdma_resolve_addr>(__func__, timeout_ms, cm::resolve_address, id, src_addr, dst_addr,
                                  timeout_ms);
}

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) {
  return start<rdma_resolve_route>(__func__, timeout_ms, cm::resolve_route, id, timeout_ms);
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return start<rdma_connect>(__func__, 0, cm::connect, id, conn_param);
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return on_id<rdma_accept>(__func__, cm::accept, id, conn_param);
}

int rdma_establish(rdma_cm_id* id) { return on_id<rdma_establish>(__func__, cm::establish, id); }

int rdma_disconnect(rdma_cm_id* id) { return on_id<rdma_disconnect>(__func__, cm::disconnect, id); }

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  return note_server(on_id<rdma_get_request>(__func__, cm::get_request, listen, id), true);
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  const detail::CallSite site;
  return on_id<rdma_create_qp>(__func__, cm::create_qp, id, pd, qp_init_attr);
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  const detail::CallSite site;
  return on_id<rdma_create_qp_ex>(__func__, cm::create_qp_ex, id, qp_init_attr);
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  const detail::CallSite site;
  return on_id<rdma_create_srq>(__func__, cm::create_srq, id, pd, attr);
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  const detail::CallSite site;
  return on_id<rdma_create_srq_ex>(__func__, cm::create_srq_ex, id, attr);
}

void rdma_destroy_qp(rdma_cm_id* id) { destroy<rdma_destroy_qp>(__func__, cm::destroy_qp, id); }

void rdma_destroy_srq(rdma_cm_id* id) { destroy<rdma_destroy_srq>(__func__, cm::destroy_srq, id); }

void rdma_destroy_ep(rdma_cm_id* id) {
  destroy<rdma_destroy_ep>(__func__, cm::destroy_endpoint, id);
}

int rdma_join_multicast(rdma_cm_id* id, sockaddr* addr, void* context) {
  rdma_cm_join_mc_attr_ex group{RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
                                RDMA_MC_JOIN_FLAG_FULLMEMBER, addr};
  return rdma_join_multicast_ex(id, &group, context);
}
int rdma_join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* mc_join_attr, void* context) {
  return on_id<rdma_join_multicast_ex>(__func__, cm::join, id, mc_join_attr, context);
}
int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  return on_id<rdma_leave_multicast>(__func__, cm::leave, id, addr);
}

int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  if (id == nullptr) return as_minus_one(EINVAL);
  return on_id<rdma_set_local_ece>(__func__, cm::set_local_ece, id, ece);
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  if (id == nullptr) return as_minus_one(EINVAL);
  return on_id<rdma_get_remote_ece>(__func__, cm::get_remote_ece, id, ece);
}

int rsocket(int domain, int type, int protocol) {
  return current_library() != nullptr ? as_minus_one(unsupported(__func__))
                                      : next<rsocket>(__func__)(domain, type, protocol);
}

}  // extern "C"

// From RDMACM_1.4 on.

VERBSIM_INTERPOSE(int, rdma_write_cm_event, rdma_cm_id* id, int type, int status,
                  std::uint64_t argument) {
  return on_id<own_rdma_write_cm_event>("rdma_write_cm_event", cm::write_user_event, id, type,
                                        status, argument);
}

VERBSIM_INTERPOSE(int, rdma_resolve_addrinfo, rdma_cm_id* id, const char* node, const char* service,
                  const rdma_addrinfo* hints) {
  if (id == nullptr) return as_minus_one(EINVAL);
  return on_id<own_rdma_resolve_addrinfo>("rdma_resolve_addrinfo", cm::resolve_address_info, id,
                                          node, service, hints);
}

VERBSIM_INTERPOSE(int, rdma_query_addrinfo, rdma_cm_id* id, rdma_addrinfo** info) {
  if (id == nullptr || info == nullptr) return as_minus_one(EINVAL);
  return on_id<own_rdma_query_addrinfo>("rdma_query_addrinfo", cm::take_address_info, id, info);
}
