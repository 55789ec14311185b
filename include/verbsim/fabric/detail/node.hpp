#pragma once

#include <algorithm>
#include <verbsim/cm/detail/handshake.hpp>
#include <verbsim/device/adapter.hpp>

namespace verbsim::detail {

/// What a wire ends in: an adapter and its connection manager.
struct Node {
  Node(const Profile& profile, int host, int adapters, sim::Wire& wire, sim::Directory& directory,
       TraceLog& trace)
      : adapter(profile, host, adapters, wire, trace), handshake(adapter.state(), directory) {}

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
    return std::min(adapter.next_deadline(), handshake.next_deadline());
  }

  [[gnu::noinline]] void expire() {
    adapter.expire();
    handshake.expire();
  }

  sim::Adapter adapter;
  sim::Handshake handshake;
};

}  // namespace verbsim::detail
