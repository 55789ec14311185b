#pragma once

#include <endian.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <utility>
#include <verbsim/cm/detail/address.hpp>
#include <verbsim/cm/detail/objects.hpp>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/addressing.hpp>
#include <verbsim/device/modify_qp.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

// What an id's addresses and handshake mean for its route and its QP.
namespace verbsim::detail::sim {

inline int adapter_of(const AdapterState& adapter, const CmId& id) {
  return adapter_at(adapter.profile, id.port_index);
}

inline std::uint8_t port_of(const AdapterState& adapter, const CmId& id) {
  return port_at(adapter.profile, id.port_index);
}

/// The active side learns the other's ACK delay from its reply.
inline std::uint8_t path_ack_timeout(const CmId& id) {
  return id.passive ? static_cast<std::uint8_t>(id.packet_lifetime + 1)
                    : ack_timeout_for(id.received.ack_timeout, id.packet_lifetime);
}

/// IPoIB's is that of its broadcast group, as a subnet manager sets it by default.
inline std::uint32_t qkey_of(const CmId& id) {
  return id.ps == RDMA_PS_IPOIB ? 0xb1b : RDMA_UDP_QKEY;
}

inline model::PortId own_end(const AdapterState& adapter, const CmId& id) {
  return {adapter.host, id.port_index};
}
inline model::PortId far_end(const CmId& id) { return {id.peer.host, id.peer.port_index}; }

inline bool uses_ipv4(const AdapterState& adapter, const CmId& id) {
  return adapter.profile.network == Network::roce && id.local.family == AF_INET;
}

inline ibv_gid gid_for(const AdapterState& adapter, const CmId& id, model::PortId port) {
  return std::bit_cast<ibv_gid>(gid_of(adapter.cluster->addresses, port, uses_ipv4(adapter, id)));
}

/// rdma_cm finds its GID by the address, wherever in the table that is now. For an address that is
/// gone, it is the index that the address first had.
inline std::uint8_t source_gid_index(const AdapterState& adapter, const CmId& id) {
  const std::uint8_t address = gid_index_for(adapter.profile, uses_ipv4(adapter, id));
  const model::GidTable* table =
      adapter.model_of(adapter_of(adapter, id)).gids(port_of(adapter, id));
  return table->index_of(address).value_or(address);
}

/// Whether the port's table has the GID for addresses of that family.
inline bool has_gid(const AdapterState& adapter, std::uint8_t port_index,
                    const IpAddress& address) {
  const model::GidTable* table = adapter.model_of(adapter_at(adapter.profile, port_index))
                                     .gids(port_at(adapter.profile, port_index));
  return table != nullptr &&
         table->index_of(gid_index_for(adapter.profile, address.family == AF_INET));
}

/// Fills in what programs read from `id.route`.
inline void show_route(const AdapterState& adapter, CmId& id) {
  rdma_addr& shown = id.route.addr;
  shown.src_storage = native_address(id.local, id.space);
  shown.dst_storage = native_address(id.remote, id.remote_space);
  if (!id.on_device) return;
  id.port_num = port_of(adapter, id);
  shown.addr.ibaddr.sgid = gid_for(adapter, id, own_end(adapter, id));
  shown.addr.ibaddr.pkey = 0xffff;
  if (id.peer.host == no_host) return;
  shown.addr.ibaddr.dgid = gid_for(adapter, id, far_end(id));
  if (id.state < CmId::State::route_resolved || adapter.profile.network == Network::iwarp ||
      (id.passive && id.datagram()))
    return;
  constexpr std::uint8_t exactly = 2;
  id.path = {};
  id.path.sgid = shown.addr.ibaddr.sgid;
  id.path.dgid = shown.addr.ibaddr.dgid;
  id.path.slid = htobe16(lid_of(adapter.profile, adapter.host, id.port_index));
  id.path.dlid = htobe16(lid_of(adapter.profile, id.peer.host, id.peer.port_index));
  id.path.hop_limit = adapter.profile.network == Network::roce ? roce_hop_limit : 0;
  id.path.traffic_class = id.traffic_class;
  id.path.flow_label = htobe32(id.flow_label);
  id.path.reversible = id.path.numb_path = 1;
  id.path.pkey = 0xffff;
  id.path.mtu_selector = id.path.rate_selector = id.path.packet_life_time_selector = exactly;
  id.path.mtu = mtu_of(adapter.profile.active_mtu);
  id.path.packet_life_time = id.packet_lifetime;
  id.route.path_rec = &id.path;
  id.route.num_paths = 1;
}

inline ibv_ah_attr path_to_peer(const AdapterState& adapter, const CmId& id) {
  ibv_ah_attr path{};
  path.port_num = port_of(adapter, id);
  path.dlid = lid_of(adapter.profile, id.peer.host, id.peer.port_index);
  if (adapter.profile.network == Network::infiniband) return path;
  path.is_global = 1;
  path.grh = {gid_for(adapter, id, far_end(id)), id.flow_label, source_gid_index(adapter, id),
              roce_hop_limit, id.traffic_class};
  return path;
}

/// RoCE v2 uses the IP address as it is. InfiniBand puts its last bits under a prefix, as IPoIB
/// does.
inline ibv_ah_attr path_to_group(const AdapterState& adapter, const CmId& id,
                                 const IpAddress& address) {
  GidBytes group = address.bytes;
  if (address.family == AF_INET) {
    group = mapped_gid(0);
    std::copy_n(address.bytes.begin(), 4, &group[12]);
  }
  ibv_ah_attr path = path_to_peer(adapter, id);
  if (adapter.profile.network == Network::infiniband) {
    const std::uint8_t signature = address.family == AF_INET ? 0x40 : 0x60;
    std::ranges::copy(std::array<std::uint8_t, 6>{0xff, 0x12, signature, 0x01, 0xff, 0xff},
                      group.begin());
    path.dlid =
        static_cast<std::uint16_t>(first_multicast_lid + (group[14] * 256 + group[15]) % 0x3fff);
  }
  path.is_global = 1;
  path.grh.dgid = std::bit_cast<ibv_gid>(group);
  return path;
}

/// A passive id has not yet said what it allows, so it is taken to allow what was asked.
inline rdma_conn_param agreed_depths(const CmId& id) {
  if (id.passive && id.state != CmId::State::request_received) return id.offered.parameters;
  if (id.state == CmId::State::request_sent) return id.offered.parameters;
  rdma_conn_param mirrored = id.received.parameters;
  std::swap(mirrored.initiator_depth, mirrored.responder_resources);
  return mirrored;
}

/// What a QP gets before there is a connection, and all that a UD one ever gets.
inline void initial_attributes(const AdapterState& adapter, const CmId& id, ibv_qp_attr& attr,
                               int& mask) {
  mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT | (id.datagram() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  attr.port_num = port_of(adapter, id);
  if (id.datagram()) attr.qkey = qkey_of(id);
}

inline void receiving_attributes(const AdapterState& adapter, const CmId& id, ibv_qp_attr& attr,
                                 int& mask) {
  mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  attr.ah_attr = path_to_peer(adapter, id);
  attr.path_mtu = mtu_of(std::min<std::uint32_t>(id.received.mtu, adapter.profile.active_mtu));
  attr.dest_qp_num = id.received.parameters.qp_num;
  attr.rq_psn = id.offered.psn;
  if (id.qp_type != IBV_QPT_RC) return;
  mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  attr.max_dest_rd_atomic = agreed_depths(id).responder_resources;
}

inline void sending_attributes(const CmId& id, ibv_qp_attr& attr, int& mask) {
  mask |= IBV_QP_SQ_PSN;
  attr.sq_psn = id.received.psn;
  if (id.qp_type != IBV_QPT_RC) return;
  mask |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  attr.timeout = id.ack_timeout.value_or(path_ack_timeout(id));
  attr.retry_cnt = (id.passive ? id.received : id.offered).parameters.retry_count;
  // Each side chooses how long the other waits for its receives.
  attr.rnr_retry = id.received.parameters.rnr_retry_count;
  attr.max_rd_atomic = agreed_depths(id).initiator_depth;
}

inline Refusal attributes_for(const AdapterState& adapter, const CmId& id, ibv_qp_attr& attr,
                              int& mask) {
  using enum CmId::State;
  const ibv_qp_state state = attr.qp_state;
  if (state > IBV_QPS_ERR) return {EINVAL, "there is no such state"};
  if (!id.on_device) return {EINVAL, "the id has no device yet"};
  attr = {};
  attr.qp_state = state;
  mask = IBV_QP_STATE;
  if (id.datagram() || (!id.has_connection() && id.state != listening)) {
    initial_attributes(adapter, id, attr, mask);
    return {};
  }
  if (id.state < request_sent || id.state > established)
    return {EINVAL, "the id is listening, or its peer has rejected it or left"};
  if (state == IBV_QPS_INIT) {
    attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (agreed_depths(id).responder_resources != 0)
      attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    initial_attributes(adapter, id, attr, mask);
  } else if (id.state == request_sent) {
    return {EINVAL, "nothing is known of the peer's QP"};
  } else if (state == IBV_QPS_RTR) {
    receiving_attributes(adapter, id, attr, mask);
  } else if (state == IBV_QPS_RTS) {
    sending_attributes(id, attr, mask);
  } else {
    return {EINVAL, "the state must be INIT, RTR or RTS"};
  }
  return {};
}

}  // namespace verbsim::detail::sim
