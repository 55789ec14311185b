#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/addressing.hpp>
#include <verbsim/device/completions.hpp>
#include <verbsim/device/transitions.hpp>

namespace verbsim::detail::sim {

inline constexpr std::uint8_t only_port = 1;

inline Refusal check_port(std::uint8_t port) {
  return port == only_port ? Refusal{} : Refusal{EINVAL, fmt::format("there is no port {}", port)};
}

inline Refusal check_path(const AdapterState& adapter, const ibv_ah_attr& path) {
  if (auto no = check_port(path.port_num)) return no;
  const bool roce = adapter.profile.network == Network::roce;
  if (path.is_global == 0) return roce ? Refusal{EINVAL, "a RoCE port needs is_global"} : Refusal{};
  if (path.grh.sgid_index >= gid_count(adapter.profile)) {
    const bool in_table = path.grh.sgid_index < adapter.profile.gid_table_length;
    return {in_table ? ENODATA : EINVAL,
            fmt::format("there is no GID at index {}", path.grh.sgid_index)};
  }
  if (!roce) return {};
  // RoCE looks up the peer's MAC address here, where InfiniBand finds out only when it sends.
  const Route route = resolve(adapter.profile, adapter.wire->host_count(), path);
  if (route.host == no_host) return {ETIMEDOUT, "no host answers for the destination GID"};
  if (route.destination_gid != route.source_gid)
    return {EINVAL, "one GID is IPv4 and the other IPv6"};
  return {};
}

inline Refusal check_attributes(const AdapterState& adapter, const ibv_qp_attr& attr, int mask) {
  const Profile& profile = adapter.profile;
  const auto has = [mask](int bit) { return (mask & bit) != 0; };
  if (has(IBV_QP_PATH_MTU) && (attr.path_mtu < IBV_MTU_256 || attr.path_mtu > IBV_MTU_4096)) {
    return {EINVAL, "path_mtu is not an ibv_mtu"};
  }
  if (has(IBV_QP_TIMEOUT) && attr.timeout > 31) return {EINVAL, "timeout is over 31"};
  Refusal no;
  if (has(IBV_QP_PORT)) no = check_port(attr.port_num);
  if (!no && has(IBV_QP_AV)) no = check_path(adapter, attr.ah_attr);
  if (!no && has(IBV_QP_MAX_QP_RD_ATOMIC)) {
    no = over_limit(profile, "outbound reads", attr.max_rd_atomic, profile.max_outbound_reads);
  }
  if (!no && has(IBV_QP_MAX_DEST_RD_ATOMIC)) {
    no = over_limit(profile, "inbound reads", attr.max_dest_rd_atomic, profile.max_inbound_reads);
  }
  return no;
}

inline void store_attributes(const AdapterState& adapter, Qp& qp, const ibv_qp_attr& from,
                             int mask) {
  const auto copy = [&]<class Field>(int bit, Field ibv_qp_attr::* field) {
    if ((mask & bit) != 0) qp.attr.*field = from.*field;
  };
  copy(IBV_QP_ACCESS_FLAGS, &ibv_qp_attr::qp_access_flags);
  copy(IBV_QP_PKEY_INDEX, &ibv_qp_attr::pkey_index);
  copy(IBV_QP_PORT, &ibv_qp_attr::port_num);
  copy(IBV_QP_QKEY, &ibv_qp_attr::qkey);
  copy(IBV_QP_AV, &ibv_qp_attr::ah_attr);
  copy(IBV_QP_PATH_MTU, &ibv_qp_attr::path_mtu);
  copy(IBV_QP_TIMEOUT, &ibv_qp_attr::timeout);
  copy(IBV_QP_MAX_QP_RD_ATOMIC, &ibv_qp_attr::max_rd_atomic);
  copy(IBV_QP_MAX_DEST_RD_ATOMIC, &ibv_qp_attr::max_dest_rd_atomic);
  // These are narrower in the adapter than in the struct, and lose their high bits.
  if ((mask & IBV_QP_RETRY_CNT) != 0) qp.attr.retry_cnt = from.retry_cnt % 8;
  if ((mask & IBV_QP_RNR_RETRY) != 0) qp.attr.rnr_retry = from.rnr_retry % 8;
  if ((mask & IBV_QP_MIN_RNR_TIMER) != 0) qp.attr.min_rnr_timer = from.min_rnr_timer % 32;
  if ((mask & IBV_QP_DEST_QPN) != 0) qp.attr.dest_qp_num = from.dest_qp_num & 0xffffffU;
  if ((mask & IBV_QP_RQ_PSN) != 0) qp.responder.expected_psn = from.rq_psn & psn_mask;
  if ((mask & IBV_QP_SQ_PSN) != 0) {
    RequesterState& sends = qp.requester;
    sends.unacked_psn = sends.next_psn = sends.unsent_psn = sends.unassigned_psn =
        from.sq_psn & psn_mask;
  }
  if ((mask & IBV_QP_AV) != 0)
    qp.route = resolve(adapter.profile, adapter.wire->host_count(), from.ah_attr);
}

inline void reset(const AdapterState& adapter, Qp& qp) {
  disown_completions(adapter, qp);
  const ibv_qp_cap cap = qp.attr.cap;
  qp.attr = {};
  qp.attr.cap = cap;
  qp.requester = {};
  qp.responder = {};
  qp.route = {};
  qp.reported_error = false;
}

inline int modify_qp(AdapterState& adapter, Qp& qp, const ibv_qp_attr& attr, int mask) {
  const ibv_qp_state from = qp.attr.qp_state;
  const ibv_qp_state to = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : from;
  Refusal no = check_transition(qp.qp_type, from, to, mask);
  if (!no) no = check_attributes(adapter, attr, mask);
  if (no) {
    no.reason = fmt::format("{} to {}: {}", name(from), name(to), no.reason);
    return adapter.refuse("ibv_modify_qp", no, qp.qp_num);
  }
  store_attributes(adapter, qp, attr, mask);
  qp.state = to;
  if (to == IBV_QPS_ERR) {
    enter_error(adapter, qp);
    return 0;
  }
  if (to == IBV_QPS_RESET) reset(adapter, qp);
  qp.attr.qp_state = to;
  if (to != from) adapter.note(Traced::state, qp.qp_num, name(to));
  return 0;
}

}  // namespace verbsim::detail::sim
