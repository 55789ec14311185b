#pragma once

// Which of a port's counters a packet or an error completion goes into.

#include <infiniband/verbs.h>

#include <cstddef>
#include <verbsim/model/counters.hpp>

namespace verbsim::detail::sim {

inline void count_departure(model::PortCounters& port, const Packet& packet) {
  using enum model::Counter;
  port[xmit_packets].add();
  port[xmit_bytes].add(packet.payload.size());
  if (packet.first) port.sent[static_cast<std::size_t>(packet.operation)].add();
  if (packet.transport == Transport::ud && packet.route.multicast())
    port[multicast_xmit_packets].add();
}

inline void count_arrival(model::PortCounters& port, const Packet& packet) {
  using enum model::Counter;
  port[rcv_packets].add();
  port[rcv_bytes].add(packet.payload.size());
  if (packet.first) port.received[static_cast<std::size_t>(packet.operation)].add();
  if (packet.transport == Transport::ud && packet.route.multicast())
    port[multicast_rcv_packets].add();
}

inline void count_failed_send(model::PortCounters& port, ibv_wc_status status) {
  using enum model::Counter;
  port[send_errors].add();
  switch (status) {
    case IBV_WC_WR_FLUSH_ERR: port[send_flushes].add(); break;
    case IBV_WC_LOC_LEN_ERR: port[send_length_errors].add(); break;
    case IBV_WC_LOC_PROT_ERR: port[send_protection_errors].add(); break;
    case IBV_WC_REM_ACCESS_ERR: port[remote_access_errors].add(); break;
    case IBV_WC_REM_INV_REQ_ERR: port[remote_invalid_requests].add(); break;
    case IBV_WC_REM_OP_ERR: port[remote_operation_errors].add(); break;
    case IBV_WC_RETRY_EXC_ERR: port[retries_exceeded].add(); break;
    case IBV_WC_RNR_RETRY_EXC_ERR: port[rnr_retries_exceeded].add(); break;
    default: break;
  }
}

inline void count_failed_receive(model::PortCounters& port, ibv_wc_status status) {
  using enum model::Counter;
  port[receive_errors].add();
  if (status == IBV_WC_WR_FLUSH_ERR) port[receive_flushes].add();
  if (status == IBV_WC_LOC_LEN_ERR) port[receive_length_errors].add();
}

}  // namespace verbsim::detail::sim
