#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>
#include <verbsim/core/detail/ring.hpp>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/srd_responder.hpp>
#include "wire/gateway_client.hpp"
#include "wire/held_packets.hpp"
#include "wire/peers.hpp"
#include "wire/shared_registry.hpp"
#include "wire/wire_options.hpp"

namespace verbsim::detail::shared {

/// Takes each packet that has got past the rules to whoever has its QP: this process, another by a
/// link or an inbox, or the gateway. Each way returns the packet's ticket, or 0.
class Outbox {
 public:
  Outbox(const WireOptions& options, sim::AdapterState& adapter, const SharedRegistry& registry,
         std::optional<Peers>& peers, GatewayClient& gateway, TrafficCounter& traffic)
      : options_(options),
        adapter_(adapter),
        registry_(registry),
        peers_(peers),
        gateway_(gateway),
        traffic_(traffic) {}

  std::uint64_t carry(const Packet& packet, Condition condition) {
    try {
      if (gateway_.is_remote(packet.route.host)) [[unlikely]]
        return carry_to_gateway(packet, condition);
      const bool away = peers_ && !registry_.owns(packet.destination_qp);
      OutboundLink* link = away ? peers_->link_to(packet.destination_qp) : nullptr;
      return link != nullptr ? carry_on(*link, packet, condition) : find_way(packet, condition);
    } catch (const std::system_error& error) {
      return drop(packet, error.what());
    }
  }

  [[gnu::noinline]] std::uint64_t drop(Packet packet, std::string reason) const {
    // The trace names the QP that drops it.
    packet.destination_qp = packet.source_qp;
    adapter_.drop(packet, std::move(reason));
    return 0;
  }

  /// For a packet that no process here has sent.
  void count_foreign() { ++carried_; }

  /// Returns whether a link has started a ring.
  bool ring_doorbells() {
    if (carried_ == 0 && touched_.empty()) return false;
    options_.packets_carried->fetch_add(std::exchange(carried_, 0));
#ifndef __x86_64__  // There the addition is the fence that the doorbells need.
    std::atomic_thread_fence(std::memory_order_seq_cst);
#endif
    bool grown = false;
    for (OutboundLink* link : touched_) {
      link->ring_doorbell(adapter_.now);
      grown |= link->take_growth();
    }
    touched_.clear();
    return grown;
  }

  Ring<PacketCopy> own;               // To this process's own QPs.
  std::set<std::uint32_t> unreached;  // Connection managers that turned out to be dead.

 private:
  [[gnu::noinline]] std::uint64_t carry_to_gateway(const Packet& packet, Condition condition) {
    const Route& route = packet.route;
    if (condition == Condition::lost || !peers_) return 0;
    if (packet.operation != Operation::management && (!route.ipv4 || route.roce_v1))
      return drop(packet, "only the GID of RoCE v2 over IPv4 reaches another machine");
    OutboundLink* link = gateway_.link(*peers_);
    if (link == nullptr) return drop(packet, "no verbsim exec serves the address");
    const std::uint64_t ticket = carry_on(*link, packet, condition);
    gateway_.note_sent(packet, adapter_.now);
    adapter_.wire.carrier->paces |= gateway_.is_pacing();
    return ticket;
  }

  void count_carried(const Packet& packet, Condition condition) {
    carried_ += condition != Condition::lost && condition != Condition::inquiry ? 1 : 0;
    traffic_.cross(packet);
  }

  std::uint64_t carry_on(OutboundLink& link, const Packet& packet, Condition condition) {
    if (std::ranges::find(touched_, &link) == touched_.end()) touched_.push_back(&link);
    const std::uint64_t ticket = link.write(packet, condition);
    count_carried(packet, condition);
    return ticket;
  }

  [[gnu::noinline]] std::uint64_t find_way(const Packet& packet, Condition condition) {
    if (!peers_)
      return drop(packet, "its QP is the parent process's, and does not work in a forked child");
    if (registry_.owns(packet.destination_qp)) {
      own.extend().assign(packet, condition);
      count_carried(packet, condition);
      return 0;
    }
    if (const std::uint64_t ticket = options_.fabric->is_crowded()
                                         ? peers_->send_to_inbox(packet, condition, adapter_.now)
                                         : 0) {
      count_carried(packet, condition);
      return ticket;
    }
    if (OutboundLink* link = peers_->connect_to(packet.destination_qp))
      return carry_on(*link, packet, condition);
    if (packet.operation == Operation::management) {
      unreached.insert(packet.destination_qp);
      return 0;
    }
    // The peer's adapter outlives its process, and says that the QP is gone.
    if (condition == Condition::intact && sim::wants_srd_answer(packet))
      own.extend().assign(sim::bad_destination_nak(adapter_, packet), condition);
    return drop(packet, fmt::format("no live process on this --fabric has QP {:#x}",
                                    packet.destination_qp));
  }

  const WireOptions& options_;
  sim::AdapterState& adapter_;
  const SharedRegistry& registry_;
  std::optional<Peers>& peers_;
  GatewayClient& gateway_;
  TrafficCounter& traffic_;
  std::vector<OutboundLink*> touched_;
  std::uint64_t carried_ = 0;
};

}  // namespace verbsim::detail::shared
