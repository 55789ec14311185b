#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <verbsim/device/objects.hpp>
#include <verbsim/device/opcodes.hpp>
#include "differential/objects.hpp"

namespace differential {

// Moments from which Soft-RoCE has no one right answer to compare with. They are found in the
// simulator's state, before the real device has run, and the program ends there.

namespace sim = verbsim::detail::sim;

/// Soft-RoCE stops for good when a request fails behind one that still needs retries, and it binds
/// windows out of turn there. Ask only once the wire has gone quiet.
inline bool fails_behind_another(const verbsim::Profile& profile, sim::Qp& qp) {
  sim::RequesterState& sends = qp.requester;
  if (sends.cursor == 0 || sends.cursor == sends.queue.size()) return false;
  const sim::SendWqe& next = sends.queue[sends.cursor];
  return next.started || next.is_local() ||
         sim::check_opcode(profile, qp.transport, next.wr.opcode);
}

/// A read or atomic with a bad buffer fails only when its answer comes. On a wire later requests
/// have left by then, and over loopback they may not have.
inline bool overtakes_a_failure(const Objects& objects, sim::Qp& qp) {
  const auto is_bad = [&](const ibv_sge& buffer) {
    return buffer.length != 0 &&
           std::ranges::none_of(objects.regions, [&](const Objects::Region& region) {
             return region.mr != nullptr && region.mr->lkey == buffer.lkey &&
                    region.mr->pd == qp.pd &&
                    (sim::as<sim::Mr>(region.mr).access & IBV_ACCESS_LOCAL_WRITE) != 0 &&
                    buffer.addr + buffer.length <=
                        reinterpret_cast<std::uintptr_t>(region.mr->addr) + region.mr->length;
           });
  };
  sim::RequesterState& sends = qp.requester;
  for (std::size_t i = 0; i + 1 < sends.queue.size(); ++i) {
    if (i < sends.cursor && sends.queue[i].is_rd_atomic() &&
        std::ranges::any_of(sends.queue[i].sges.view(), is_bad))
      return true;
  }
  return false;
}

inline sim::Qp* peer_of(const Objects& objects, const sim::Qp& qp) {
  const auto* found = std::ranges::find(objects.qps, qp.attr.dest_qp_num, &Objects::Pair::number);
  return found != objects.qps.end() && found->qp != nullptr && qp.qp_type == IBV_QPT_RC
             ? &sim::as<sim::Qp>(found->qp)
             : nullptr;
}

/// Ask right after a step, when nothing has arrived yet. A peer that expects a later PSN answers
/// with a stale ACK, which over loopback comes back before the rest of the list has left. And
/// Soft-RoCE does not notice that a read's response is cut at another MTU.
inline bool meets_a_mismatched_peer(const Objects& objects) {
  return std::ranges::any_of(objects.qps, [&](const Objects::Pair& pair) {
    if (pair.qp == nullptr) return false;
    auto& qp = sim::as<sim::Qp>(pair.qp);
    const sim::Qp* peer = peer_of(objects, qp);
    sim::RequesterState& sends = qp.requester;
    if (peer == nullptr || peer->attr.qp_state < IBV_QPS_RTR || sends.cursor == 0) return false;
    for (std::size_t i = 0; i < sends.cursor; ++i) {
      if (sends.queue[i].wr.opcode == IBV_WR_RDMA_READ && peer->attr.path_mtu != qp.attr.path_mtu)
        return true;
    }
    return sends.queue.size() > 1 &&
           verbsim::detail::psn_distance(sends.unacked_psn, peer->responder.expected_psn) > 0;
  });
}

inline bool has_race(const verbsim::Profile& profile, const Objects& objects, bool quiet) {
  return std::ranges::any_of(objects.qps, [&](const Objects::Pair& pair) {
    return pair.qp != nullptr &&
           ((quiet && fails_behind_another(profile, sim::as<sim::Qp>(pair.qp))) ||
            overtakes_a_failure(objects, sim::as<sim::Qp>(pair.qp)));
  });
}

}  // namespace differential
