#pragma once

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <list>
#include <span>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/requests.hpp>
#include <verbsim/core/detail/connection_manager.hpp>
#include <verbsim/device/simulated_backend.hpp>

namespace verbsim::detail::sim {

/// The rdma_cm of one process on a simulated adapter.
class SimulatedManager final : public ConnectionManager {
  using Turn = SimulatedBackend::Turn;

 public:
  SimulatedManager(SimulatedBackend& backend, Handshake& handshake)
      : backend_(backend), handshake_(handshake) {}

  /// As at a process's exit. Whatever still holds an id or a channel may only destroy it.
  void close_all() {
    while (!channels_.empty()) destroy_channel(&channels_.front());
    closed_ = true;
  }

  int create_channel(rdma_event_channel** channel) override {
    const Turn turn{backend_};
    ReadySignal signal;
    if (!backend_.open_signal(signal)) return errno;
    *channel = &channels_.emplace_back(CmChannel{{signal.fd()}, &backend_, {}, signal});
    return 0;
  }

  void destroy_channel(rdma_event_channel* channel) override {
    if (closed_) return;
    const Turn turn{backend_};
    handshake_.destroy_all(channel);
    as<CmChannel>(channel).signal.destroy();
    channels_.remove_if([channel](const CmChannel& open) { return &open == channel; });
  }

  int take_event(rdma_event_channel* channel, CmEvent& event) override {
    const Turn turn{backend_};
    std::deque<CmEvent>& events = as<CmChannel>(channel).events;
    if (events.empty()) return EAGAIN;
    event = events.front();
    events.pop_front();
    settle(channel);
    if (event.native.listen_id != nullptr) ++as<CmId>(event.native.listen_id).backlog;
    return 0;
  }

  bool wait(rdma_event_channel* channel, Duration deadline) override {
    return backend_.await_events(
        channel->fd, [channel] { return !as<CmChannel>(channel).events.empty(); }, deadline);
  }

  int create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                rdma_port_space space) override {
    const Turn turn{backend_};
    if (space != RDMA_PS_TCP && space != RDMA_PS_UDP && space != RDMA_PS_IPOIB &&
        space != RDMA_PS_IB) {
      return turn->state().refuse("rdma_create_id", {EINVAL, "there is no such port space"});
    }
    *id = &handshake_.create(channel, context, space);
    return 0;
  }

  void destroy_id(rdma_cm_id* id) override {
    if (closed_) return;
    const Turn turn{backend_};
    rdma_event_channel* channel = id->channel;
    handshake_.destroy(as<CmId>(id));
    settle(channel);
  }

  int migrate(rdma_cm_id* id, rdma_event_channel* channel) override {
    const Turn turn{backend_};
    const std::vector<CmEvent> unread = withdraw_events(as<CmId>(id));
    settle(std::exchange(id->channel, channel));
    for (const CmEvent& event : unread) {
      event.native.id->channel = channel;
      deliver(event);
    }
    return 0;
  }

  int set_option(rdma_cm_id* id, int level, int option, void* value, std::size_t size) override {
    return request("rdma_set_option", cm::set_option, id, level, option,
                   std::span{static_cast<const std::byte*>(value), size});
  }
  int set_qp_type(rdma_cm_id* id, ibv_qp_type type) override {
    const Turn turn{backend_};
    id->qp_type = type;
    return 0;
  }
  void set_ece(rdma_cm_id* id, ibv_ece ece) override {
    const Turn turn{backend_};
    as<CmId>(id).offered.ece = {ece.vendor_id & 0xffffffU, ece.options, 0};
  }

  ibv_device* device_of(rdma_cm_id* id) override {
    const Turn turn{backend_};
    if (!as<CmId>(id).on_device) return nullptr;
    return &turn->devices()[static_cast<std::size_t>(adapter_of(turn->state(), as<CmId>(id)))];
  }
  IpAddress address_of(ibv_device* device, std::uint8_t port) override {
    const Turn turn{backend_};
    const AdapterState& adapter = turn->state();
    return ip_of(adapter.cluster->addresses,
                 {adapter.host, port_index_of(adapter.profile, as<Device>(device).index, port)});
  }

  int bind(rdma_cm_id* id, sockaddr* address) override {
    return request("rdma_bind_addr", cm::bind, id, CmAddress::of(address));
  }
  int listen(rdma_cm_id* id, int backlog) override {
    return request("rdma_listen", cm::listen, id, backlog);
  }
  int resolve_address(rdma_cm_id* id, sockaddr* source, sockaddr* destination,
                      int /*timeout_ms*/) override {
    return request("rdma_resolve_addr", cm::resolve_address, id, CmAddress::of(source),
                   CmAddress::of(destination));
  }
  int resolve_route(rdma_cm_id* id, int timeout_ms) override {
    return request("rdma_resolve_route", cm::resolve_route, id, timeout_ms);
  }

  void fail(rdma_cm_id* id, const CmFailure& failure) override {
    const Turn turn{backend_};
    handshake_.fail(as<CmId>(id), failure);
  }
  void write_event(const CmEvent& event) override {
    const Turn turn{backend_};
    deliver(event);
  }
  int init_qp_attr(rdma_cm_id* id, ibv_qp_attr* attr, int* mask) override {
    const auto fill = [&](const Handshake& manager, const CmId& own) {
      return attributes_for(manager.adapter(), own, *attr, *mask);
    };
    return request("rdma_init_qp_attr", fill, id);
  }
  int connect(rdma_cm_id* id, rdma_conn_param* parameters) override {
    return request("rdma_connect", cm::connect, id, *parameters);
  }
  int accept(rdma_cm_id* id, rdma_conn_param* parameters) override {
    return request("rdma_accept", cm::accept, id, *parameters);
  }
  int reject(rdma_cm_id* id, const void* data, std::uint8_t length) override {
    return request("rdma_reject", cm::reject, id, rejected_by_consumer, cm::bytes_of(data, length));
  }
  int reject_ece(rdma_cm_id* id, const void* data, std::uint8_t length) override {
    return request("rdma_reject_ece", cm::reject, id, rejected_for_vendor_option,
                   cm::bytes_of(data, length));
  }
  int establish(rdma_cm_id* id) override { return request("rdma_establish", cm::establish, id); }
  int notify(rdma_cm_id* id, ibv_event_type event) override {
    return request("rdma_notify", cm::notify, id, event);
  }
  int disconnect(rdma_cm_id* id) override { return request("rdma_disconnect", cm::disconnect, id); }

  int join(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* group, void* context) override {
    return request("rdma_join_multicast", cm::join, id, IpAddress::of(group->addr), context);
  }
  /// Only attached QPs count on this fabric, so there is nothing to tell it.
  int leave(rdma_cm_id* /*id*/, sockaddr* /*group*/) override { return 0; }

 private:
  void settle(rdma_event_channel* channel) const {
    backend_.settle(as<CmChannel>(channel).signal, as<CmChannel>(channel).events.size());
  }

  template <class Action, class... Arguments>
  int request(std::string_view call, Action action, rdma_cm_id* id, const Arguments&... arguments) {
    const Turn turn{backend_};
    const Refusal no = as<CmId>(id).removed ? Refusal{ENXIO, "the id's device has been removed"}
                                            : action(handshake_, as<CmId>(id), arguments...);
    return no ? handshake_.adapter().refuse(call, no) : 0;
  }

  SimulatedBackend& backend_;
  Handshake& handshake_;
  std::list<CmChannel> channels_;
  bool closed_ = false;
};

}  // namespace verbsim::detail::sim
