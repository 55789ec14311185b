#pragma once

#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// Picks the completion. What follows is the device's own response to a full CQ.
template <>
class EffectOf<Kind::cq_overrun> final : public Effect {
 public:
  using Effect::Effect;

  Fate on_completion(const Caller& caller, ibv_cq* cq, ibv_wc& wc) override {
    const Site site = caller.site({}, wc.qp_num);
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return Fate::delivered;
    fire(*rule, site, caller.device.is_emulation(), "the CQ has no room for a completion");
    return caller.device.overrun(cq, wc) ? Fate::lost : Fate::lost_with_its_cq;
  }
};

}  // namespace verbsim::detail
