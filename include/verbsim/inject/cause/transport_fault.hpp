#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// The base of kinds that pick a request on the wire, and then follow its QP.
class TransportFault : public Effect {
 public:
  using Effect::Effect;

 protected:
  using QpId = std::pair<int, std::uint32_t>;

  static QpId sender_of(const Packet& packet) { return {packet.source, packet.source_qp}; }
  static QpId receiver_of(const Packet& packet) {
    return {packet.route.host, packet.destination_qp};
  }

  /// An SRD QP outlives its errors, and counts PSNs for each peer, so a fault follows only one.
  static std::optional<QpId> only_peer_of(const Packet& request) {
    if (traits_of(request.transport).ordered) return std::nullopt;
    return receiver_of(request);
  }
  static bool concerns(const std::optional<QpId>& only_peer, QpId peer) {
    return only_peer.value_or(peer) == peer;
  }

  /// True once for each request, however long it is and however often it is sent.
  static bool starts_reliable_request(const Packet& packet) {
    return is_reliable(packet.transport) && is_request(packet.operation) && packet.first &&
           !packet.retransmitted;
  }
};

}  // namespace verbsim::detail
