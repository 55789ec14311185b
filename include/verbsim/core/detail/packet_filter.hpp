#pragma once

#include <string_view>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim::detail {

/// What the wire does with one packet.
struct PacketFate {
  std::string_view dropped_by{};  // A literal; empty if the packet goes on.
  bool corrupted = false;
  bool duplicated = false;
  bool starved = false;
  Duration stall{};   // Holds up the link, so order is kept.
  Duration detour{};  // Holds up this packet alone, so later ones overtake it.
};

class PacketFilter {
 public:
  PacketFilter() = default;
  PacketFilter(const PacketFilter&) = delete;
  PacketFilter& operator=(const PacketFilter&) = delete;
  virtual ~PacketFilter() = default;

  /// False if `judge` and `bars` would neither touch nor count it.
  [[nodiscard]] virtual bool cares(const Packet& packet, Duration now) const = 0;
  virtual PacketFate judge(const Packet& packet, Duration now) = 0;
  /// For a packet that another process judged: why it is lost on arrival, or nothing.
  virtual std::string_view bars(const Packet& packet, Duration now) = 0;
};

}  // namespace verbsim::detail
