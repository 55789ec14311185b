#pragma once

#include <fmt/format.h>

#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::invalid_transition> final : public Effect {
 public:
  using Effect::Effect;

  DelayedRefusal on_modify_qp(const Site& site) override {
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return {};
    const int code = *rule->spec.error;
    fire(*rule, site, true,
         fmt::format("going to {} gives {}", name(*site.state), errno_name(code)));
    return {code, *rule->spec.duration};
  }
};

}  // namespace verbsim::detail
