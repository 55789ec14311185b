#pragma once

#include <cstdint>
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

  /// True once for each request, however long it is and however often it is sent.
  static bool starts_reliable_request(const Packet& packet) {
    return is_reliable(packet.transport) && is_request(packet.operation) && packet.first &&
           !packet.retransmitted;
  }
};

}  // namespace verbsim::detail
