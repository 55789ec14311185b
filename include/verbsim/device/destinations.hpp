#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <variant>
#include <verbsim/core/detail/send_extension.hpp>
#include <verbsim/device/adapter_state.hpp>

// Where requests go on UD, SRD and DC, which have no fixed peer.
namespace verbsim::detail::sim {

/// `ibv_post_send` has a place for the destination only in a datagram's send.
inline SendExtension address_in(const Qp& qp, const ibv_send_wr& wr) {
  const bool is_send = wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM;
  const bool has_place = qp.transport == Transport::ud || (qp.traits().datagram && is_send);
  if ((wr.send_flags & send_is_extended) != 0 || !has_place) return extension_of(wr);
  return {.ah = wr.wr.ud.ah, .key = wr.wr.ud.remote_qkey, .qp = wr.wr.ud.remote_qpn};
}

inline Refusal check_addressed(const Qp& qp, const ibv_send_wr& wr) {
  if (address_in(qp, wr).ah != nullptr) return {};
  if (qp.transport == Transport::dci && wr.opcode == IBV_WR_LOCAL_INV) return {};
  return {EINVAL, "it has no address handle"};
}

/// For the address vector in a raw WQE, which nothing has checked.
inline Route route_of_vector(const AdapterState& adapter, const Qp& qp, ibv_ah_attr path) {
  path.port_num = port_at(adapter.profile, qp.port_index);
  const bool has_source =
      path.is_global == 0 ||
      (path.grh.sgid_index < adapter.profile.gid_table_length &&
       adapter.model_of(qp.adapter).address_at(path.port_num, path.grh.sgid_index));
  return has_source ? adapter.route_for(qp.adapter, path) : Route{};
}

inline void address_request(const AdapterState& adapter, const Qp& qp, SendWqe& request) {
  const SendExtension address = address_in(qp, request.wr);
  Destination& destination = request.destination = {.qp = address.qp & qp_mask, .key = address.key};
  if (const auto* ah = static_cast<const Ah*>(address.ah)) {
    destination.route = ah->route;
    destination.gid_index = ah->path.grh.sgid_index;
    if (!same_domain(ah->pd, qp.pd))
      request.defect = "the address handle is in another protection domain";
  } else if (address.path != nullptr) {
    destination.route = route_of_vector(adapter, qp, *address.path);
    destination.gid_index = address.path->grh.sgid_index;
  }
  destination.route.source_port_index = qp.port_index;
}

/// A Q_Key with its top bit set stands for the QP's own.
inline std::uint32_t qkey_for(const Profile& profile, const Qp& qp,
                              const Destination& destination) {
  const auto given = static_cast<std::uint32_t>(destination.key);
  return given >> 31U != 0 && profile.substitutes_own_qkey ? qp.attr.qkey : given;
}

inline bool changes_target(const Qp& dci, const Destination& wanted) {
  const SessionHeader& session = std::get<DciState>(dci.own).session;
  return session.id == 0 || session.key != wanted.key ||
         qp_at({dci.route, dci.attr.dest_qp_num}) != qp_at(wanted);
}

/// `first` has its PSNs, and all before it have completed.
inline void connect_dci(AdapterState& adapter, Qp& dci, const SendWqe& first) {
  const Destination& target = first.destination;
  std::get<DciState>(dci.own).session = {adapter.new_session(), target.key,
                                         static_cast<std::uint32_t>(first.first_psn & psn_mask)};
  dci.route = target.route;
  dci.attr.dest_qp_num = target.qp;
  dci.attr.ah_attr.is_global = target.route.global ? 1 : 0;
  dci.attr.ah_attr.grh.sgid_index = target.gid_index;
  dci.lost_gid = false;
  // Tickets count for each destination.
  dci.requester.ticket = 0;
}

}  // namespace verbsim::detail::sim
