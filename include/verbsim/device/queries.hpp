#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstring>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/addressing.hpp>
#include <verbsim/device/modify_qp.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

// What the adapter says about itself.
namespace verbsim::detail::sim {

inline ibv_device_attr query_device(const AdapterState& adapter) {
  const Profile& profile = adapter.profile;
  const auto count = [](std::uint64_t figure) {
    return static_cast<int>(std::min<std::uint64_t>(figure, INT_MAX));
  };
  ibv_device_attr attr{};
  profile.firmware.copy(std::data(attr.fw_ver), sizeof attr.fw_ver - 1);
  attr.node_guid = attr.sys_image_guid = htobe64(guid_of(adapter.host));
  attr.max_mr_size = unlimited;
  attr.page_size_cap = ~(page_size - 1);
  attr.vendor_id = profile.vendor_id;
  attr.vendor_part_id = profile.part_id;
  attr.device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SYS_IMAGE_GUID;
  attr.max_qp = count(profile.max_qp);
  attr.max_qp_wr = count(profile.max_qp_wr);
  attr.max_sge = count(profile.max_sge);
  attr.max_sge_rd = count(profile.max_sge_rd);
  attr.max_cq = count(profile.max_cq);
  attr.max_cqe = count(profile.max_cqe);
  attr.max_mr = count(profile.max_mr);
  attr.max_pd = count(profile.max_pd);
  attr.max_ah = count(profile.max_ah);
  attr.max_srq = count(profile.max_srq);
  attr.max_srq_wr = count(profile.max_srq_wr);
  attr.max_srq_sge = count(profile.max_srq_sge);
  attr.max_qp_rd_atom = count(profile.max_inbound_reads);
  attr.max_qp_init_rd_atom = count(profile.max_outbound_reads);
  attr.max_res_rd_atom = count(std::uint64_t{profile.max_qp} * profile.max_inbound_reads);
  attr.atomic_cap = profile.has_atomics ? IBV_ATOMIC_HCA : IBV_ATOMIC_NONE;
  attr.max_pkeys = 1;
  attr.phys_port_cnt = 1;
  return attr;
}

inline int query_port(const AdapterState& adapter, std::uint8_t port, ibv_port_attr& attr) {
  if (auto no = check_port(port)) return adapter.refuse("ibv_query_port", no);
  const Profile& profile = adapter.profile;
  const bool infiniband = profile.network == Network::infiniband;
  constexpr std::uint8_t link_up = 5;
  attr = {};
  attr.state = IBV_PORT_ACTIVE;
  attr.phys_state = link_up;
  attr.max_mtu = IBV_MTU_4096;
  attr.active_mtu = mtu_of(profile.active_mtu);
  attr.gid_tbl_len = static_cast<int>(profile.gid_table_length);
  attr.max_msg_sz = profile.max_message;
  attr.pkey_tbl_len = 1;
  attr.active_width = static_cast<std::uint8_t>(profile.active_width);
  attr.active_speed = static_cast<std::uint8_t>(profile.active_speed);
  attr.max_vl_num = 1;
  attr.port_cap_flags = IBV_PORT_CM_SUP | (infiniband ? 0 : IBV_PORT_IP_BASED_GIDS);
  attr.subnet_timeout = infiniband ? 18 : 0;
  attr.lid = lid_of(profile, adapter.host);
  attr.sm_lid = infiniband ? 1 : 0;
  attr.link_layer = infiniband ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
  attr.flags = profile.network == Network::roce ? IBV_QPF_GRH_REQUIRED : 0;
  return 0;
}

inline int query_gid(const AdapterState& adapter, std::uint8_t port, std::uint32_t index,
                     ibv_gid_entry& entry) {
  const Profile& profile = adapter.profile;
  if (port != only_port || index >= profile.gid_table_length) {
    return adapter.refuse("ibv_query_gid",
                          {EINVAL, fmt::format("port {} has no entry {}", port, index)});
  }
  if (index >= gid_count(profile)) return ENODATA;
  entry = {};
  std::memcpy(&entry.gid, gid_of(adapter.host, index).data(), sizeof entry.gid);
  entry.gid_index = index;
  entry.port_num = port;
  entry.gid_type = profile.network == Network::roce ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB;
  return 0;
}

inline void query_qp(const Qp& qp, ibv_qp_attr& attr, ibv_qp_init_attr& init) {
  attr = qp.attr;
  attr.cur_qp_state = attr.qp_state;
  attr.rq_psn = qp.responder.expected_psn;
  attr.sq_psn = static_cast<std::uint32_t>(qp.requester.unsent_psn & psn_mask);
  init = {qp.qp_context,         qp.send_cq, qp.recv_cq, qp.srq, qp.attr.cap, qp.qp_type,
          qp.signals_all ? 1 : 0};
}

}  // namespace verbsim::detail::sim
