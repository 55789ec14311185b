#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/cm/detail/handshake.hpp>

// What each rdma_cm call checks, and what it starts.
namespace verbsim::detail::sim::cm {

inline Refusal require(const CmId& id, CmId::State state, std::string_view otherwise) {
  return id.state == state ? Refusal{} : Refusal{EINVAL, std::string{otherwise}};
}

inline Refusal set_option(CmId& id, int level, int option, std::span<const std::byte> value) {
  if (level != RDMA_OPTION_ID || option < RDMA_OPTION_ID_TOS ||
      option > RDMA_OPTION_ID_ACK_TIMEOUT) {
    return {ENOSYS, fmt::format("option {} at level {} is not simulated", option, level)};
  }
  const bool one_byte = option == RDMA_OPTION_ID_TOS || option == RDMA_OPTION_ID_ACK_TIMEOUT;
  if (value.size() != (one_byte ? 1 : sizeof(int))) return {EINVAL, "the value has the wrong size"};
  const bool set = std::ranges::any_of(value, [](std::byte part) { return part != std::byte{}; });
  switch (option) {
    case RDMA_OPTION_ID_TOS: id.type_of_service = static_cast<std::uint8_t>(value[0]); break;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      if (id.datagram()) return {EINVAL, "a datagram id has no ACK timeout"};
      id.ack_timeout = static_cast<std::uint8_t>(value[0]);
      break;
    case RDMA_OPTION_ID_REUSEADDR:
      if (set ? id.state == CmId::State::listening : id.state != CmId::State::idle)
        return {EINVAL, "it is too late to change that"};
      id.reuses_address = set;
      break;
    default:
      if (id.state > CmId::State::bound) return {EINVAL, "it is too late to change that"};
      id.own_family_only = set;
  }
  return {};
}

inline Refusal bind(Handshake& manager, CmId& id, const IpAddress& address) {
  if (address.family == AF_UNSPEC) return {EINVAL, "the address is not IPv4 or IPv6"};
  if (auto no = require(id, CmId::State::idle, "the id is already bound")) return no;
  id.own_family_only |= address.family == AF_INET;
  if (auto no = manager.ports().bind(id, address)) return no;
  id.state = CmId::State::bound;
  id.on_device = !address.is_any();
  show_route(manager.adapter(), id);
  return {};
}

inline Refusal listen(Handshake& manager, CmId& id, int backlog) {
  constexpr int most_waiting = 1024;
  if (id.state == CmId::State::idle) {
    if (auto no = bind(manager, id, {AF_INET})) return no;
  }
  if (auto no = require(id, CmId::State::bound, "the id is already in use")) return no;
  if (auto no = manager.ports().listen(id)) return no;
  id.state = CmId::State::listening;
  id.backlog = backlog > 0 ? std::min(backlog, most_waiting) : most_waiting;
  return {};
}

/// Sets the ports at both ends. A refusal becomes the status of ADDR_ERROR.
inline Refusal find_ports(Handshake& manager, CmId& id) {
  const AdapterState& adapter = manager.adapter();
  const model::Addresses& addresses = adapter.cluster->addresses;
  auto far = port_with(addresses, id.remote);
  if (!far && !id.remote.is_multicast() && !manager.ports().is_the_machines(id.remote))
    return {ENETUNREACH, fmt::format("no simulated host has the address {}", id.remote.text())};
  auto near = far ? port_towards(adapter, *far) : default_port(adapter);
  if (id.on_device) near = id.port_index;
  if (!near) return {ENODEV, "no port of this host has an IP address"};
  if (!far) far = {adapter.host, *near};
  const model::PortId own{adapter.host, *near};
  if (addresses.reach(own, *far) == model::Reach::none) {
    const bool has_route =
        addresses.has_router || addresses.of(own).ip.shares_subnet_with(addresses.of(*far).ip);
    return {has_route ? ETIMEDOUT : ENETUNREACH,
            fmt::format("{} is on another rail or subnet", id.remote.text())};
  }
  id.port_index = *near;
  id.peer.host = far->host;
  id.peer.port_index = far->index;
  return {};
}

inline Refusal resolve_address(Handshake& manager, CmId& id, IpAddress source,
                               IpAddress destination) {
  if (destination.family == AF_UNSPEC) return {EINVAL, "the destination is not IPv4 or IPv6"};
  if (id.state == CmId::State::idle) {
    if (auto no =
            bind(manager, id, source.family != AF_UNSPEC ? source : IpAddress{destination.family}))
      return no;
  }
  if (auto no = require(id, CmId::State::bound, "the id is already in use")) return no;
  if (id.local.family != destination.family)
    return {EINVAL, "the two addresses are of different families"};
  if (destination.is_any()) destination.bytes = IpAddress::loopback(destination.family).bytes;
  const AdapterState& adapter = manager.adapter();
  id.remote = destination;
  if (Refusal no = find_ports(manager, id)) {
    manager.report(id, RDMA_CM_EVENT_ADDR_ERROR, -no.code, std::move(no.reason));
    return {};
  }
  if (id.local.is_any()) {
    const model::PortId own = own_end(adapter, id);
    const bool to_itself = far_end(id) == own && !destination.is_multicast();
    id.local.bytes = destination.family == AF_INET ? ip_of(adapter.cluster->addresses, own).bytes
                                                   : link_local_gid(own);
    if (to_itself) id.local.bytes = destination.bytes;
  }
  id.on_device = true;
  id.state = CmId::State::address_resolved;
  show_route(adapter, id);
  manager.report(id, RDMA_CM_EVENT_ADDR_RESOLVED);
  return {};
}

inline Refusal resolve_route(Handshake& manager, CmId& id, int timeout_ms) {
  if (timeout_ms == 0) return {EINVAL, "the timeout is 0"};
  if (auto no = require(id, CmId::State::address_resolved, "the address must be resolved first"))
    return no;
  id.state = CmId::State::route_resolved;
  show_route(manager.adapter(), id);
  manager.report(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return {};
}

inline Refusal check_room(const Handshake& manager, const CmId& id, CmMessage::Type type,
                          std::size_t length) {
  const std::uint8_t room = private_data_room(id, type);
  if (length <= room || manager.adapter().profile.network == Network::iwarp) return {};
  return {EINVAL, fmt::format("{} bytes of private data exceed the message's {}", length, room)};
}

inline std::span<const std::uint8_t> bytes_of(const void* data, std::uint8_t length) {
  return {static_cast<const std::uint8_t*>(data), data != nullptr ? length : std::size_t{0}};
}

inline Refusal prepare_offer(const Handshake& manager, CmId& id, CmMessage::Type type,
                             rdma_conn_param wanted) {
  const auto data = bytes_of(std::exchange(wanted.private_data, nullptr), wanted.private_data_len);
  if (auto no = check_room(manager, id, type, data.size())) return no;
  const auto limit = [&](std::uint8_t& depth, std::uint32_t most) {
    // The largest value asks for as many as there can be.
    if (depth == RDMA_MAX_RESP_RES) depth = static_cast<std::uint8_t>(std::min(most, 255U));
    return id.datagram() ? Refusal{}
                         : over_limit(manager.adapter().profile, "reads at once", depth, most);
  };
  if (auto no = limit(wanted.responder_resources, manager.adapter().profile.max_inbound_reads))
    return no;
  if (auto no = limit(wanted.initiator_depth, manager.adapter().profile.max_outbound_reads))
    return no;
  wanted.private_data_len = static_cast<std::uint8_t>(data.size());
  id.offered.type = type;
  id.offered.parameters = wanted;
  std::ranges::copy(data, id.offered.data.begin());
  return {};
}

inline Refusal connect(Handshake& manager, CmId& id, const rdma_conn_param& wanted) {
  if (auto no = require(id, CmId::State::route_resolved,
                        "the route must be resolved first, and an id connects only once"))
    return no;
  if (auto no = prepare_offer(manager, id, CmMessage::Type::request, wanted)) return no;
  id.offered.source = id.local;
  id.offered.destination = id.remote;
  id.offered.ack_timeout = id.ack_timeout.value_or(packet_lifetime + 1);
  manager.request(id);
  return {};
}

inline Refusal accept(Handshake& manager, CmId& id, const rdma_conn_param& wanted) {
  if (auto no = require(id, CmId::State::request_received, "no request is waiting on this id"))
    return no;
  if (auto no = prepare_offer(manager, id, CmMessage::Type::reply, wanted)) return no;
  id.offered.parameters.retry_count = 0;
  if (id.datagram()) {
    manager.send(id, CmMessage::Type::reply);
    manager.settle(id, CmId::State::closed);
  } else {
    manager.insist(id, CmMessage::Type::reply, CmId::State::reply_sent);
  }
  return {};
}

inline Refusal reject(Handshake& manager, CmId& id, std::span<const std::uint8_t> data) {
  if (!id.connecting()) return {EINVAL, "the id is not connecting"};
  if (auto no = check_room(manager, id, CmMessage::Type::reject, data.size())) return no;
  manager.send_reject(id, rejected_by_consumer, data);
  id.offered = {.type = CmMessage::Type::reject, .reason = rejected_by_consumer};
  manager.settle(id, CmId::State::closed);
  return {};
}

inline Refusal establish(Handshake& manager, CmId& id) {
  if (auto no = require(id, CmId::State::reply_received, "no reply is waiting on this id"))
    return no;
  manager.send(id, CmMessage::Type::ready);
  manager.settle(id, CmId::State::established);
  return {};
}

/// Data has arrived ahead of the peer's last message of the handshake.
inline Refusal notify(Handshake& manager, CmId& id, ibv_event_type event) {
  if (event != IBV_EVENT_COMM_EST) return {EINVAL, "the event is not IBV_EVENT_COMM_EST"};
  if (id.state == CmId::State::established)
    return {EISCONN, "the connection is already established"};
  if (auto no = require(id, CmId::State::reply_sent, "the id has not accepted")) return no;
  manager.settle(id, CmId::State::established);
  manager.report(id, RDMA_CM_EVENT_ESTABLISHED);
  return {};
}

inline Refusal join(Handshake& manager, CmId& id, const IpAddress& address, void* context) {
  const AdapterState& adapter = manager.adapter();
  if (!id.on_device || !id.datagram() || id.state > CmId::State::address_resolved)
    return {EINVAL, "it needs a datagram id that is bound to a device, and is otherwise unused"};
  if (adapter.profile.max_groups == 0) return {ENOSYS, lacks(adapter.profile, "multicast").reason};
  if (!address.is_multicast())
    return {EINVAL, fmt::format("{} is not a multicast address", address.text())};
  CmEvent event{{&id, nullptr, RDMA_CM_EVENT_MULTICAST_JOIN, 0, {}}};
  event.native.param.ud = {context, 0, path_to_group(adapter, id, address), multicast_qp,
                           RDMA_UDP_QKEY};
  Handshake::deliver(event);
  return {};
}

inline Refusal disconnect(Handshake& manager, CmId& id) {
  if (id.state < CmId::State::request_sent) return {EINVAL, "the id was never connected"};
  if (id.state == CmId::State::established) {
    manager.insist(id, CmMessage::Type::disconnect, CmId::State::disconnect_sent);
  } else if (id.state == CmId::State::disconnect_received) {
    manager.send(id, CmMessage::Type::disconnected);
    manager.settle(id, CmId::State::time_wait);
  }
  return {};
}

}  // namespace verbsim::detail::sim::cm
