#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <string_view>
#include <variant>
#include <verbsim/device/responder.hpp>

// A DCT is an RC responder for each initiator that talks to it, with one SRQ behind them all.
namespace verbsim::detail::sim {

/// The initiator has been reset, or has given up, in the middle of a message.
inline void abort_receive(AdapterState& adapter, Qp& dct, const ResponderState& responder) {
  if (!responder.holds_receive) return;
  fail_receive(adapter, dct, responder.receive.id,
               {.status = IBV_WC_REM_ABORT_ERR,
                .reason = "the initiator never finished its message",
                .vendor_error = aborted_dc_receive});
}

inline void turn_down(AdapterState& adapter, const Qp& dct, const Packet& packet, Operation nak) {
  Packet answer = adapter.answer_to(packet, nak, packet.psn);
  answer.read_depth = dct.attr.max_dest_rd_atomic;
  adapter.transmit(answer);
}

inline void serve_initiator(AdapterState& adapter, Qp& dct, const Packet& packet,
                            std::string_view not_ready) {
  auto& target = std::get<DctState>(dct.own);
  if (packet.session.key != target.access_key) {
    adapter.drop(packet, fmt::format("its DC access key is {:#x}, not {:#x}", packet.session.key,
                                     target.access_key));
    if (packet.psn == packet.session.first_psn)
      turn_down(adapter, dct, packet, Operation::nak_access);
    return;
  }
  DcConnection& connection = target.connections[sender_of(packet)];
  if (packet.session.id < connection.session) {
    adapter.drop(packet, "its initiator has since connected again");
    return;
  }
  if (packet.session.id > connection.session) {
    abort_receive(adapter, dct, connection.responder);
    connection = {.session = packet.session.id, .responder = {}, .final_nak = {}};
    connection.responder.expected_psn = packet.session.first_psn;
  }
  if (connection.final_nak) {
    adapter.drop(packet, "an earlier request of its initiator has failed");
    if (packet.psn == connection.responder.expected_psn)
      turn_down(adapter, dct, packet, *connection.final_nak);
    return;
  }
  Responder responder{adapter, dct, connection.responder, packet};
  responder.run(not_ready);
  connection.final_nak = responder.final_nak();
}

}  // namespace verbsim::detail::sim
