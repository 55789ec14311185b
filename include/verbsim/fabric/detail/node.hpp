#pragma once

#include <verbsim/cm/detail/handshake.hpp>
#include <verbsim/device/adapter.hpp>

namespace verbsim::detail {

/// What a wire ends in: an adapter and its connection manager.
struct Node {
  Node(const Profile& profile, int host, int adapters, sim::Wire wire, sim::Directory& directory,
       model::Cluster& cluster, TraceLog& trace)
      : adapter(profile, host, adapters, wire, cluster, trace),
        handshake(adapter.state(), directory) {
    adapter.on_event = [this](int index, const model::AdapterEvent& event) {
      handshake.follow(index, event);
    };
  }
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() = default;

  void land(const Packet& packet, Condition condition) {
    if (condition == Condition::intact) {
      receive(packet);
    } else {
      land_impaired(packet, condition);
    }
  }

  [[gnu::noinline]] void land_impaired(const Packet& packet, Condition condition) {
    // Corruption never reaches memory: the packet fails its CRC, and counts as lost.
    if (condition == Condition::corrupted) {
      adapter.state().count(packet.route.destination_port_index, model::Counter::icrc_errors);
      adapter.state().drop(packet, "its ICRC is wrong");
    }
    if (condition == Condition::receiver_not_ready && packet.operation == Operation::send)
      adapter.receive(packet, "a rule hides the receives");
  }

  /// Returns whether the fast path took it.
  bool receive(const Packet& packet) {
    if (adapter.receive_fast(packet)) return true;
    receive_other(packet);
    return false;
  }

  [[gnu::noinline]] void receive_other(const Packet& packet) {
    if (packet.operation == Operation::management) {
      handshake.receive(packet);
    } else {
      adapter.receive(packet);
    }
  }

  [[nodiscard]] Duration next_deadline() const {
    return earliest(adapter.next_deadline(), handshake.next_deadline());
  }

  [[gnu::noinline]] void expire() {
    adapter.expire();
    handshake.expire();
  }

  sim::Adapter adapter;
  sim::Handshake handshake;
};

}  // namespace verbsim::detail
