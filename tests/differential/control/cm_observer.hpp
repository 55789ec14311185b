// What a program can see of rdma_cm, as text. Numbers that a device chooses freely are left out.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rdma/rdma_cma.h>
#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <verbsim/core/detail/connection_manager.hpp>

namespace differential {

/// Names a QP number by its owner, as the numbers themselves differ.
using QpNamer = std::function<std::string(std::uint32_t)>;

inline std::string describe(const ibv_ah_attr& path) {
  return fmt::format("port={} global={} gid={} class={} hops={} flow={} sl={}", path.port_num,
                     path.is_global, path.grh.sgid_index, path.grh.traffic_class,
                     path.grh.hop_limit, path.grh.flow_label != 0, path.sl);
}

inline std::string describe(const ibv_qp_attr& attr, const QpNamer& name) {
  return fmt::format(
      "state={} access={} qkey={:#x} port={} mtu={} peer={} reads={}/{} timeout={} retry={}/{} "
      "rnr_timer={} path({})",
      static_cast<int>(attr.qp_state), attr.qp_access_flags, attr.qkey, attr.port_num,
      static_cast<int>(attr.path_mtu), name(attr.dest_qp_num), attr.max_rd_atomic,
      attr.max_dest_rd_atomic, attr.timeout, attr.retry_cnt, attr.rnr_retry, attr.min_rnr_timer,
      describe(attr.ah_attr));
}

inline std::string describe(ibv_qp* qp, const QpNamer& name) {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  ibv_query_qp(qp, &attr, IBV_QP_STATE, &init);
  if (attr.qp_state == IBV_QPS_RTS && qp->qp_type != IBV_QPT_UD) return describe(attr, name);
  return fmt::format("state={} qkey={:#x}", static_cast<int>(attr.qp_state), attr.qkey);
}

inline std::string describe(const rdma_cm_id& id) {
  const rdma_route& route = id.route;
  std::string text =
      fmt::format("device={} port={} type={} family={} paths={}", id.verbs != nullptr, id.port_num,
                  static_cast<int>(id.qp_type), route.addr.src_addr.sa_family, route.num_paths);
  if (route.num_paths == 0) return text;
  const ibv_sa_path_rec& path = *route.path_rec;
  return text + fmt::format(" mtu={} life={} class={} hops={}", path.mtu, path.packet_life_time,
                            path.traffic_class, path.hop_limit);
}

inline std::string describe(const rdma_cm_event& event, const QpNamer& name) {
  const rdma_conn_param& conn = event.param.conn;
  const std::span data{static_cast<const std::uint8_t*>(conn.private_data), conn.private_data_len};
  const auto filled = std::ranges::count_if(data, [](std::uint8_t byte) { return byte != 0; });
  const std::string text = fmt::format(
      "{} status={} data={}/{}:{}", verbsim::detail::cm_event_name(event.event), event.status,
      filled, data.size(), fmt::join(data.first(std::min<std::size_t>(data.size(), 2)), ","));
  if (event.id->qp_type == IBV_QPT_UD && event.event == RDMA_CM_EVENT_ESTABLISHED) {
    const rdma_ud_param& found = event.param.ud;
    return text + fmt::format(" qp={} qkey={:#x} path({})", name(found.qp_num), found.qkey,
                              describe(found.ah_attr));
  }
  return text + fmt::format(" reads={}/{} flow={} retry={}/{} srq={} qp={}", conn.initiator_depth,
                            conn.responder_resources, conn.flow_control, conn.retry_count,
                            conn.rnr_retry_count, conn.srq, name(conn.qp_num));
}

}  // namespace differential
