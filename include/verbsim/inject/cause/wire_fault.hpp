#pragma once

#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// The base of kinds that change the fate of each packet that a rule picks.
class WireFault : public Effect {
 public:
  using Effect::Effect;

  virtual void strike(const ArmedRule& rule, model::PacketFate& fate) const = 0;

  [[nodiscard]] bool cares(const Packet& packet, Duration now) const final {
    return may_select(packet, now);
  }

  void on_departure(const model::Transit& /*transit*/, const Site& site,
                    model::PacketFate& fate) final {
    each_rule([&](ArmedRule& rule) {
      if (!rule.triggers(site)) return;
      fire(rule, site, false, {});
      strike(rule, fate);
    });
  }
};

}  // namespace verbsim::detail
