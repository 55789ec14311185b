#pragma once

#include <rdma/rdma_cma.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <span>
#include <verbsim/cm/detail/directory.hpp>

// What connection managers say to each other (IBA 12.6 and 12.11), with Linux's figures.
namespace verbsim::detail::sim {

/// InfiniBand's REQ, REP, RTU, REJ, DREQ, DREP and MRA. For datagram ids, the first two and REJ
/// stand for SIDR_REQ and SIDR_REP.
struct CmMessage {
  enum class Type : std::uint8_t {
    request,
    reply,
    ready,
    reject,
    disconnect,
    disconnected,
    receipt,
  };

  Type type = Type::request;
  Type answers = Type::request;  // Of a REJ or an MRA.
  std::uint8_t qp_type = IBV_QPT_RC;
  std::uint32_t from = 0;
  std::uint32_t to = 0;
  std::uint16_t space = 0;
  IpAddress source{};
  IpAddress destination{};
  rdma_conn_param parameters{};  // Its pointer is null. A DREQ names the receiver's QP.
  ibv_ece ece{};
  std::uint32_t psn = 0;
  std::uint32_t mtu = 0;
  std::uint32_t flow_label = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t ack_timeout = 0;  // In a REP, the sender's ACK delay.
  int reason = 0;
  std::array<std::uint8_t, 256> data{};
};

/// The packet's payload is `message`, which must outlive it.
inline Packet packet_of(const CmMessage& message, CmPeer from, CmPeer to) {
  return {.operation = Operation::management,
          .transport = Transport::ud,
          .source = from.host,
          .route = {to.host, from.port_index, to.port_index},
          .source_qp = from.qp,
          .destination_qp = to.qp,
          .payload = std::as_bytes(std::span{&message, 1})};
}

// Reasons for a REJ, and statuses of a SIDR_REP.
inline constexpr int rejected_for_timeout = 4;
inline constexpr int rejected_for_no_listener = 8;
inline constexpr int rejected_as_stale = 10;
inline constexpr int rejected_by_consumer = 28;
inline constexpr int rejected_for_vendor_option = 35;
inline constexpr int lookup_unsupported = 1;
inline constexpr int lookup_rejected = 2;

// Times are exponents, as in a QP's `timeout`.
inline constexpr std::uint8_t cm_response_timeout = 20;
inline constexpr std::uint8_t mra_service_timeout = 24;
/// Linux's packet lifetime for RoCE, and a subnet manager's default.
inline constexpr std::uint8_t default_packet_lifetime = 18;
inline constexpr int most_cm_retries = 15;
inline constexpr std::uint8_t roce_hop_limit = 64;

/// Linux takes 4.096 us x 2^8 for a millisecond.
constexpr Duration cm_time(unsigned exponent) {
  return std::chrono::milliseconds{1U << (std::clamp(exponent, 8U, 31U) - 8)};
}

/// About twice the packet lifetime plus the adapter's delay (IBA 12.7.34).
constexpr std::uint8_t ack_timeout_for(unsigned ack_delay, unsigned packet_lifetime) {
  const unsigned longer = std::max(ack_delay, packet_lifetime + 1);
  const unsigned shorter = std::min(ack_delay, packet_lifetime + 1);
  return static_cast<std::uint8_t>(std::min(31U, longer + (longer - shorter <= 1 ? 1 : 0)));
}

}  // namespace verbsim::detail::sim
