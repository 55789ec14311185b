#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <verbsim/device/completer.hpp>
#include <verbsim/device/dc_target.hpp>
#include <verbsim/device/multicast.hpp>
#include <verbsim/device/responder.hpp>
#include <verbsim/device/srd_requester.hpp>
#include <verbsim/device/srd_responder.hpp>

// Which part of the engine a QP's requests, timer and packets go to.
namespace verbsim::detail::sim {

inline void run_requester(AdapterState& adapter, Qp& qp) {
  if (qp.transport == Transport::srd) {
    SrdRequester{adapter, qp}.run();
  } else {
    Requester{adapter, qp}.run();
  }
}

inline void expire_timer(AdapterState& adapter, Qp& qp) {
  if (qp.transport == Transport::srd) {
    SrdRequester{adapter, qp}.expire();
  } else {
    Completer{adapter, qp}.expire();
  }
}

/// Empty if the QP takes the packet.
inline std::string why_not_for(const Qp& qp, const Packet& packet) {
  const ibv_qp_state state = qp.attr.qp_state;
  const TransportTraits& traits = qp.traits();
  const Route& route = packet.route;
  const bool request = is_request(packet.operation);
  if (state < (request ? IBV_QPS_RTR : IBV_QPS_RTS) || state == IBV_QPS_ERR)
    return fmt::format("the QP is in {}", name(state));
  if (!(request ? traits.responds : traits.requests)) {
    return fmt::format("the QP is {}, which takes no {}", traits.name,
                       request ? "requests" : "answers");
  }
  if (packet.transport != traits.peer)
    return fmt::format("it is {}, and the QP is {}", traits_of(packet.transport).name, traits.name);
  if (!request && !traits.reliable) return "it is an answer, and only reliable QPs take those";
  if (route.destination_port_index != qp.port_index) return "it came to another port than the QP's";
  if (const auto* dci = std::get_if<DciState>(&qp.own))
    return packet.session.id != dci->session.id ? "the DCI has left that target" : "";
  if (!traits.connected) {
    return route.multicast() && !is_attached(qp, route.group)
               ? "the QP is not attached to its group"
               : "";
  }
  if (qp.route.host != packet.source ||
      qp.route.destination_port_index != route.source_port_index) {
    return fmt::format("it is from a port of host {} where the QP's path does not lead",
                       packet.source);
  }
  if (qp.route.ipv4 != route.ipv4 || qp.route.roce_v1 != route.roce_v1)
    return "its GID and the QP's differ in RoCE or IP version";
  return {};
}

/// For a packet that no QP takes. Only EFA tells the sender.
inline void turn_away(const AdapterState& adapter, const Packet& packet, std::string reason) {
  adapter.drop(packet, std::move(reason));
  if (wants_srd_answer(packet)) adapter.transmit(bad_destination_nak(adapter, packet));
}

/// `not_ready` is as for `Responder::run`.
inline void deliver(AdapterState& adapter, Qp& qp, const Packet& packet,
                    std::string_view not_ready) {
  const bool request = is_request(packet.operation);
  if (qp.transport == Transport::srd) {
    request ? SrdResponder{adapter, qp, packet}.run(not_ready)
            : SrdRequester{adapter, qp}.receive(packet);
  } else if (!request) {
    Completer{adapter, qp}.receive(packet);
  } else if (qp.transport == Transport::dct) {
    serve_initiator(adapter, qp, packet, not_ready);
  } else {
    Responder{adapter, qp, packet}.run(not_ready);
  }
}

}  // namespace verbsim::detail::sim
