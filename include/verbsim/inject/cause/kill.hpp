#pragma once

#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::kill> final : public Effect {
 public:
  using Effect::Effect;

  void on_send(const Caller& caller, const ibv_qp& /*qp*/, const Site& site) override {
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return;
    fire(*rule, site, false, "the process is killed");
    caller.process.end();
  }
};

}  // namespace verbsim::detail
