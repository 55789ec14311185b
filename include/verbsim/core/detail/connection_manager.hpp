#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <verbsim/core/detail/call_hooks.hpp>
#include <verbsim/core/detail/ip_address.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim::detail {

constexpr std::string_view cm_event_name(rdma_cm_event_type type) {
  return name_at(cm_event_names, type);
}

/// An event that needs no acknowledging, and holds its own private data.
struct CmEvent {
  rdma_cm_event native{};  // Its private data pointer is null, or a multicast join's context.
  std::array<std::uint8_t, 256> data{};
  int newer_type = 0;  // In place of `native.event`, whose enum may be too old to hold it.
  ibv_ece ece{};       // The peer's, in a request or a reply.

  /// Both kinds of parameters start with the private data.
  [[nodiscard]] std::span<const std::uint8_t> private_data() const {
    return std::span{data}.first(native.param.conn.private_data_len);
  }
};

/// rdma_cm as the kernel offers it: every id has a channel, and its QP belongs to the caller.
/// Methods take librdmacm's arguments and return an errno value. None of them blocks but `wait`.
class ConnectionManager {
 public:
  ConnectionManager() = default;
  ConnectionManager(const ConnectionManager&) = delete;
  ConnectionManager& operator=(const ConnectionManager&) = delete;
  virtual ~ConnectionManager() = default;

  virtual int create_channel(rdma_event_channel** channel) = 0;
  virtual void destroy_channel(rdma_event_channel* channel) = 0;
  /// EAGAIN if there is none.
  virtual int take_event(rdma_event_channel* channel, CmEvent& event) = 0;
  /// May return early. False if a signal ended the wait.
  virtual bool wait(rdma_event_channel* channel, Duration deadline) = 0;

  virtual int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                        rdma_port_space space) = 0;
  virtual void destroy_id(rdma_cm_id* id) = 0;
  virtual int migrate(rdma_cm_id* id, rdma_event_channel* channel) = 0;
  virtual int set_option(rdma_cm_id* id, int level, int option, void* value, std::size_t size) = 0;
  /// For a new id of RDMA_PS_IB, which alone takes any type.
  virtual int set_qp_type(rdma_cm_id* id, ibv_qp_type type) {
    return type == id->qp_type ? 0 : EOPNOTSUPP;
  }
  /// For the id's request or reply.
  virtual void set_ece(rdma_cm_id* id, ibv_ece ece) = 0;
  /// Null until an address ties the id to one.
  virtual ibv_device* device_of(rdma_cm_id* id) = 0;
  /// The port's IPv4 address. It is of no family if there is none, or the manager cannot tell.
  virtual IpAddress address_of(ibv_device* /*device*/, std::uint8_t /*port*/) { return {}; }

  virtual int bind(rdma_cm_id* id, sockaddr* address) = 0;
  virtual int listen(rdma_cm_id* id, int backlog) = 0;
  virtual int resolve_address(rdma_cm_id* id, sockaddr* source, sockaddr* destination,
                              int timeout_ms) = 0;
  virtual int resolve_route(rdma_cm_id* id, int timeout_ms) = 0;

  /// Stands for a call that is to fail. Only a simulated manager takes events of ours.
  virtual void fail(rdma_cm_id* /*id*/, const CmFailure& /*failure*/) {}
  /// Queues an event that the program or librdmacm wrote. Only a simulated manager takes them.
  virtual void write_event(const CmEvent& /*event*/) {}
  /// The attributes that take the caller's QP to `attr->qp_state`.
  virtual int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) = 0;
  virtual int connect(rdma_cm_id* id, rdma_conn_param* parameters) = 0;
  virtual int accept(rdma_cm_id* id, rdma_conn_param* parameters) = 0;
  virtual int reject(rdma_cm_id* id, const void* data, std::uint8_t length) = 0;
  virtual int reject_ece(rdma_cm_id* id, const void* data, std::uint8_t length) = 0;
  virtual int establish(rdma_cm_id* id) = 0;
  virtual int notify(rdma_cm_id* id, ibv_event_type event) = 0;
  virtual int disconnect(rdma_cm_id* id) = 0;

  /// The caller attaches its QP when the event comes, and detaches it before leaving.
  virtual int join(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* group, void* context) = 0;
  virtual int leave(rdma_cm_id* id, sockaddr* group) = 0;
};

}  // namespace verbsim::detail
