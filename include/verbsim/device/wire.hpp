#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim::detail::sim {

/// A sender whose timer has run out.
struct Unanswered {
  std::uint32_t qp = 0;
  std::uint32_t destination_qp = 0;
  std::uint64_t ticket = 0;  // Of its latest packet.
  Duration waited{};
  Duration timeout{};
};

/// A QP that is attached to a multicast group.
struct Member {
  int host = no_host;
  std::uint8_t port_index = 0;
  std::uint32_t qp = 0;

  auto operator<=>(const Member&) const = default;
};

/// Carries packets away. It must not call back into the adapter.
class Wire {
 public:
  /// Copies the payload, unless it is lent. The ticket that it returns grows with each packet to
  /// one destination.
  virtual std::uint64_t transmit(const Packet& packet) = 0;
  /// Makes the wire copy what the host lent it with that ticket and before; `unlimited` is all.
  virtual void reclaim(int /*host*/, std::uint64_t /*ticket*/) {}
  /// Whether a run of such packets may be transmitted as one.
  [[nodiscard]] virtual bool takes_bursts(const Packet& /*packet*/) const { return false; }
  [[nodiscard]] virtual int host_count() const = 0;

  /// What switches know of multicast groups. A sender gives each member a copy of its own.
  virtual void set_membership(const GidBytes& group, Member member, bool joined) = 0;
  virtual std::vector<Member> members(const GidBytes& group) = 0;

  /// In real time, silence may only mean that a peer is not running, and loss need not be waited
  /// out in full. So the wire says when a timer first fires, and then how much longer to wait.
  [[nodiscard]] virtual Duration first_check(Duration timeout) const { return timeout; }
  virtual Duration more_patience(const Unanswered& /*sender*/) { return {}; }

  /// The next number to try for a new QP, or 0 if there are no more.
  virtual std::uint32_t qp_number_after(std::uint32_t previous, std::size_t /*in_use*/) {
    // 0 and 1 are the management QPs, and 0xffffff means multicast.
    return previous < 0xfffffe ? previous + 1 : 2;
  }

 protected:
  Wire() = default;
  ~Wire() = default;
};

}  // namespace verbsim::detail::sim
