#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <deque>
#include <optional>
#include <verbsim/cm/detail/messages.hpp>
#include <verbsim/core/detail/connection_manager.hpp>
#include <verbsim/device/objects.hpp>

// The simulated connection manager's objects.
namespace verbsim::detail::sim {

struct CmChannel : rdma_event_channel {
  Owner* owner = nullptr;
  std::deque<CmEvent> events;
  ReadySignal signal;
};

struct CmId : rdma_cm_id {
  enum class State : std::uint8_t {
    idle,
    bound,
    listening,
    address_resolved,
    route_resolved,
    request_sent,
    request_received,
    reply_sent,
    reply_received,
    established,
    disconnect_sent,
    disconnect_received,
    time_wait,
    closed,
  };

  [[nodiscard]] bool connecting() const {
    return state >= State::request_sent && state <= State::reply_received;
  }
  [[nodiscard]] bool datagram() const { return qp_type == IBV_QPT_UD; }

  [[nodiscard]] bool awaits_answer() const {
    return state == State::request_sent || state == State::reply_sent ||
           state == State::disconnect_sent;
  }

  /// Whether it has sent or taken a request, even if that came to nothing.
  [[nodiscard]] bool has_connection() const { return state >= State::request_sent; }
  [[nodiscard]] bool own_family_only() const { return af_only.value_or(local.family == AF_INET); }

  std::uint32_t number = 0;
  State state = State::idle;
  /// The kernel drops the events of a passive id until the program has accepted.
  bool gets_events = true;
  bool disconnected = false;  // It has had that event.
  bool removed = false;       // So has its device been.
  std::uint16_t space = 0;    // That of its port. With AF_IB it need not be `ps`.
  std::uint16_t remote_space = 0;
  IpAddress local;
  IpAddress remote;
  bool holds_port = false;
  bool on_device = false;
  std::uint8_t port_index = 0;  // Once it is on a device.
  bool reuses_address = false;
  std::optional<bool> af_only;
  std::optional<std::uint8_t> ack_timeout;
  std::uint8_t type_of_service = 0;
  int backlog = 0;  // Room for more requests that the program has not read.
  ibv_sa_path_rec path{};
  // Fixed by resolving the route, or by the peer's request.
  std::uint8_t traffic_class = 0;
  std::uint8_t packet_lifetime = default_packet_lifetime;
  std::uint32_t flow_label = 0;

  CmPeer peer;
  std::uint32_t peer_number = 0;
  bool passive = false;
  CmMessage offered;   // This side's REQ or REP.
  CmMessage received;  // The peer's.

  CmMessage::Type unanswered = CmMessage::Type::request;
  int tries = 0;
  Duration response_timeout{};
  std::uint64_t ticket = 0;
  Duration waiting_since{};
  Duration deadline = forever;
  std::optional<CmFailure> injected_failure;  // To report at the deadline.
};

/// What is left of each message for the program's own bytes.
inline std::uint8_t private_data_room(const CmId& id, CmMessage::Type type) {
  constexpr int ip_header = 36;
  if (type == CmMessage::Type::request) {
    return static_cast<std::uint8_t>((id.datagram() ? 216 : 92) -
                                     (id.local.family == AF_IB ? 0 : ip_header));
  }
  if (id.datagram()) return 136;
  return type == CmMessage::Type::reply ? 196 : 148;
}

}  // namespace verbsim::detail::sim
