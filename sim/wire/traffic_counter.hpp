#pragma once

#include <cstdint>

#include <utility>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/counting.hpp>

namespace verbsim::detail::shared {

/// Payload bytes.
struct ByteCounts {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

/// Counts one process's packets at its host's ports.
class TrafficCounter {
 public:
  explicit TrafficCounter(const sim::AdapterState& adapter) : adapter_(adapter) { find_counters(); }

  /// Call it again when the model's counters have moved.
  void find_counters() { ports_ = &adapter_.counters(0); }

  /// For a packet whose link is known to be up.
  void depart_fast(const Packet& packet) {
    // The last words of a dead peer's kernel start in this process too.
    if (packet.source == adapter_.host)
      sim::count_departure(ports_[packet.route.source_port_index], packet);
  }

  void depart(const Packet& packet) {
    const std::uint8_t index = packet.route.source_port_index;
    const model::Adapter& owner = adapter_.model_of(sim::adapter_at(adapter_.profile, index));
    if (packet.source == adapter_.host && owner.is_down(sim::port_at(adapter_.profile, index))) {
      ports_[index][model::Counter::xmit_discards].add();
    } else {
      depart_fast(packet);
    }
  }

  /// It has got past every outage and rule.
  void cross(const Packet& packet) { bytes_.sent += packet.payload.size(); }

  void arrive(const Packet& packet) {
    sim::count_arrival(ports_[packet.route.destination_port_index], packet);
    bytes_.received += packet.payload.size();
  }

  /// Those that have crossed since the last call.
  ByteCounts take_bytes() { return std::exchange(bytes_, {}); }

 private:
  const sim::AdapterState& adapter_;
  model::PortCounters* ports_ = nullptr;
  ByteCounts bytes_;
};

}  // namespace verbsim::detail::shared
