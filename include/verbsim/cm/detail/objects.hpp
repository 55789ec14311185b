#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <verbsim/cm/detail/directory.hpp>
#include <verbsim/core/detail/connection_manager.hpp>
#include <verbsim/device/objects.hpp>

// The simulated connection manager's messages and objects.
namespace verbsim::detail::sim {

/// InfiniBand's REQ, REP, RTU, REJ, DREQ and DREP. For datagram ids, the first two and REJ stand
/// for SIDR_REQ and SIDR_REP.
struct CmMessage {
  enum class Type : std::uint8_t { request, reply, ready, reject, disconnect, disconnected };

  Type type = Type::request;
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint16_t space = 0;
  IpAddress source{};
  IpAddress destination{};
  rdma_conn_param parameters{};  // Its pointer is null.
  std::uint32_t psn = 0;
  std::uint32_t mtu = 0;
  std::uint8_t ack_timeout = 0;
  int reason = 0;
  std::array<std::uint8_t, 256> data{};
};

/// The packet's payload is `message`, which must outlive it.
inline Packet packet_of(const CmMessage& message, CmPeer from, CmPeer to) {
  return {.operation = Operation::management,
          .transport = IBV_QPT_UD,
          .source = from.host,
          .route = {to.host, from.port_index, to.port_index},
          .source_qp = from.qp,
          .destination_qp = to.qp,
          .payload = std::as_bytes(std::span{&message, 1})};
}

// Reasons for a REJ, and statuses of a SIDR_REP.
inline constexpr int rejected_for_timeout = 4;
inline constexpr int rejected_for_no_listener = 8;
inline constexpr int rejected_by_consumer = 28;
inline constexpr int lookup_unsupported = 1;
inline constexpr int lookup_rejected = 2;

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

  std::uint32_t number = 0;
  State state = State::idle;
  IpAddress local;
  IpAddress remote;
  bool holds_port = false;
  bool on_device = false;
  std::uint8_t port_index = 0;  // Once it is on a device.
  bool reuses_address = false;
  bool own_family_only = false;
  std::optional<std::uint8_t> ack_timeout;
  std::uint8_t type_of_service = 0;
  int backlog = 0;  // Room for more requests that the program has not read.
  ibv_sa_path_rec path{};

  CmPeer peer;
  std::uint32_t peer_number = 0;
  bool passive = false;
  CmMessage offered;   // This side's REQ or REP.
  CmMessage received;  // The peer's.

  CmMessage::Type unanswered = CmMessage::Type::request;
  int tries = 0;
  std::uint64_t ticket = 0;
  Duration waiting_since{};
  Duration deadline = forever;
  std::optional<CmFailure> injected_failure;  // To report at the deadline.
};

/// What is left of each message for the program's own bytes.
inline std::uint8_t private_data_room(const CmId& id, CmMessage::Type type) {
  if (type == CmMessage::Type::request) return id.datagram() ? 180 : 56;
  if (id.datagram()) return 136;
  return type == CmMessage::Type::reply ? 196 : 148;
}

}  // namespace verbsim::detail::sim
