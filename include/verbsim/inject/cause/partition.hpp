#pragma once

#include <algorithm>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// Takes links down. Ports stay active, as when a switch further away fails.
template <>
class EffectOf<Kind::partition> final : public Effect {
 public:
  using Effect::Effect;

  [[nodiscard]] bool cares(const Packet& packet, Duration now) const override {
    return may_select(packet, now);
  }

  void on_departure(const model::Transit& transit, const Site& site,
                    model::PacketFate& /*fate*/) override {
    each_rule([&](ArmedRule& rule) { count(rule, transit.packet, site); });
  }

  /// These are not counted, so that `after` means the same however a program connects.
  void on_cm_message(const Packet& packet, const Site& site) override {
    each_rule([&](ArmedRule& rule) {
      if (rule.spec.after == 0) count(rule, packet, site);
    });
  }

 private:
  void count(ArmedRule& rule, const Packet& packet, Site site) const {
    const RuleSpec& spec = rule.spec;
    // A host that only listens is cut off too, when a packet is on its way there.
    if (spec.host == Host{packet.route.host}) site.host = *spec.host;
    if (!rule.triggers(site)) return;
    fire(rule, site, false, {});
    model::Outage outage{
        {&rule, site.now, std::min(spec.until, later_by(site.now, *spec.duration))}, spec.host};
    if (spec.direction != Direction::both) outage.inbound = spec.direction == Direction::inbound;
    cluster().links.take_down(outage);
  }
};

}  // namespace verbsim::detail
