#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>
#include <verbsim/model/period.hpp>

namespace verbsim::detail::model {

/// One direction of the link between a port and the switch.
struct LinkEnd {
  Host host{};
  std::uint8_t port_index = 0;
  bool inbound = false;
};

/// Links that carry nothing. What is left unset selects all.
struct Outage {
  Period period;
  std::optional<Host> host{};
  std::optional<std::uint8_t> port_index{};
  std::optional<bool> inbound{};

  [[nodiscard]] bool affects(const LinkEnd& end) const {
    return (!host || host == end.host) && (!port_index || port_index == end.port_index) &&
           (!inbound || inbound == end.inbound);
  }
};

/// Which of the cluster's links are down.
class Links {
 public:
  void take_down(const Outage& outage) { outages_.push_back(outage); }

  void end(Cause cause) {
    std::erase_if(outages_, [cause](const Outage& one) { return one.period.cause == cause; });
  }

  /// True only if no link is down. It may stay false until the next `up_at`.
  [[nodiscard]] bool all_up() const { return outages_.empty(); }

  /// When the link is next up, which is `now` if it is up.
  Duration up_at(const LinkEnd& end, Duration now) {
    std::erase_if(outages_, [now](const Outage& past) { return past.period.until <= now; });
    Duration up = now;
    for (const Outage& outage : outages_) {
      if (outage.affects(end)) up = std::max(up, outage.period.until);
    }
    return up;
  }

 private:
  std::vector<Outage> outages_;
};

}  // namespace verbsim::detail::model
