#pragma once

#include <poll.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/below_seam.hpp>
#include <verbsim/core/detail/connection_manager.hpp>

namespace verbsim::detail {

/// librdmacm. It opens contexts of its own, but they go unused, since every QP is the caller's.
class SystemManager final : public ConnectionManager {
 public:
  explicit SystemManager(Backend& backend) : backend_(backend) {}

  int create_channel(rdma_event_channel** channel) override {
    *channel = call_library(rdma_create_event_channel);
    return *channel != nullptr ? 0 : errno;
  }
  void destroy_channel(rdma_event_channel* channel) override {
    call_library(rdma_destroy_event_channel, channel);
  }

  int take_event(rdma_event_channel* channel, CmEvent& event) override {
    pollfd file{channel->fd, POLLIN, 0};
    const timespec at_once{};
    if (call_library(ppoll, &file, nfds_t{1}, &at_once, nullptr) <= 0) return EAGAIN;
    rdma_cm_event* taken = nullptr;
    if (const int code = call(rdma_get_cm_event, channel, &taken)) return code;
    event = {*taken};
    call_library(rdma_get_remote_ece, taken->id, &event.ece);
    rdma_conn_param& parameters = event.native.param.conn;
    if (parameters.private_data_len != 0) {
      std::memcpy(event.data.data(), std::exchange(parameters.private_data, nullptr),
                  parameters.private_data_len);
    }
    return call(rdma_ack_cm_event, taken);
  }
  bool wait(rdma_event_channel* channel, Duration deadline) override {
    return !backend_.wait({.file = channel->fd}, deadline).interrupted;
  }

  int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                rdma_port_space space) override {
    return call(rdma_create_id, channel, id, context, space);
  }
  void destroy_id(rdma_cm_id* id) override { call_library(rdma_destroy_id, id); }
  int migrate(rdma_cm_id* id, rdma_event_channel* channel) override {
    return call(rdma_migrate_id, id, channel);
  }
  int set_option(rdma_cm_id* id, int level, int option, void* value, std::size_t size) override {
    return call(rdma_set_option, id, level, option, value, size);
  }
  void set_ece(rdma_cm_id* id, ibv_ece ece) override {
    if (ece.vendor_id != 0) call_library(rdma_set_local_ece, id, &ece);
  }
  ibv_device* device_of(rdma_cm_id* id) override {
    return id->verbs != nullptr ? id->verbs->device : nullptr;
  }

  int bind(rdma_cm_id* id, sockaddr* address) override { return call(rdma_bind_addr, id, address); }
  int listen(rdma_cm_id* id, int backlog) override { return call(rdma_listen, id, backlog); }
  int resolve_address(rdma_cm_id* id, sockaddr* source, sockaddr* destination,
                      int timeout_ms) override {
    return call(rdma_resolve_addr, id, source, destination, timeout_ms);
  }
  int resolve_route(rdma_cm_id* id, int timeout_ms) override {
    return id->verbs != nullptr ? call(rdma_resolve_route, id, timeout_ms) : EINVAL;
  }

  int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) override {
    return call(rdma_init_qp_attr, id, attr, mask);
  }
  int connect(rdma_cm_id* id, rdma_conn_param* parameters) override {
    return id->verbs != nullptr ? call(rdma_connect, id, parameters) : EINVAL;
  }
  int accept(rdma_cm_id* id, rdma_conn_param* parameters) override {
    return id->verbs != nullptr ? call(rdma_accept, id, parameters) : EINVAL;
  }
  int reject(rdma_cm_id* id, const void* data, std::uint8_t length) override {
    return call(rdma_reject, id, data, length);
  }
  int reject_ece(rdma_cm_id* id, const void* data, std::uint8_t length) override {
    return call(rdma_reject_ece, id, data, length);
  }
  int establish(rdma_cm_id* id) override { return call(rdma_establish, id); }
  int notify(rdma_cm_id* id, ibv_event_type event) override { return call(rdma_notify, id, event); }
  int disconnect(rdma_cm_id* id) override { return call(rdma_disconnect, id); }

  int join(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* group, void* context) override {
    return call(rdma_join_multicast_ex, id, group, context);
  }
  int leave(rdma_cm_id* id, sockaddr* group) override {
    return call(rdma_leave_multicast, id, group);
  }

 private:
  template <class Function, class... Arguments>
  static int call(Function function, Arguments... arguments) {
    return call_library(function, arguments...) == 0 ? 0 : errno;
  }

  Backend& backend_;
};

/// The backend's own manager, or else librdmacm. It must not outlive the backend.
inline std::shared_ptr<ConnectionManager> manager_of(Backend& backend) {
  if (ConnectionManager* own = backend.connection_manager()) return {std::shared_ptr<void>{}, own};
  return std::make_shared<SystemManager>(backend);
}

}  // namespace verbsim::detail
