#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>
#include <verbsim/model/addresses.hpp>
#include <verbsim/model/period.hpp>

namespace verbsim::detail::model {

/// One direction of the link between a port and the switch.
struct LinkEnd {
  Host host{};
  std::uint8_t port_index = 0;
  bool inbound = false;
  std::optional<Host> peer{};  // At the far end of the path.
};

/// Links that carry nothing. What is left unset selects all.
struct Outage {
  Period period;
  std::optional<Host> host{};
  std::uint32_t ports = ~0U;  // A bit for each port index.
  std::optional<bool> inbound{};
  std::optional<Host> peer{};

  [[nodiscard]] bool affects(const LinkEnd& end) const {
    return (!host || host == end.host) && (ports >> end.port_index & 1U) != 0 &&
           (!inbound || inbound == end.inbound) && (!peer || peer == end.peer);
  }
};

/// Which of the cluster's links are down.
class Links {
 public:
  void take_down(const Outage& outage) {
    forget_those_over(outage.period.from);
    outages_.push_back(outage);
  }
  void end(Cause cause) {
    std::erase_if(outages_, [cause](const Outage& one) { return one.period.cause == cause; });
  }

  /// True only if no link is down. It may stay false until the next question about a link.
  [[nodiscard]] bool all_up() const { return outages_.empty(); }

  /// When the link is next up, which is `now` if it is up.
  Duration up_at(const LinkEnd& end, Duration now) {
    Duration up = now;
    for (const Outage& outage : in_force(now)) {
      if (outage.affects(end)) up = std::max(up, outage.period.until);
    }
    return up;
  }

  /// For a packet that is on its way: whether an outage takes it.
  bool lose(PortId from, PortId to, Duration now) {
    bool lost = false;
    for (const Outage& outage : in_force(now)) {
      if (!outage.affects({Host{from.host}, from.index, false, Host{to.host}}) &&
          !outage.affects({Host{to.host}, to.index, true, Host{from.host}}))
        continue;
      lost = true;
      if (on_loss) on_loss(outage.period.cause);
    }
    return lost;
  }

  const std::vector<Outage>& in_force(Duration now) {
    forget_those_over(now);
    return outages_;
  }

  std::function<void(Cause)> on_loss;

 private:
  void forget_those_over(Duration now) {
    std::erase_if(outages_, [now](const Outage& past) { return past.period.until <= now; });
  }

  std::vector<Outage> outages_;
};

}  // namespace verbsim::detail::model
