#pragma once

#include <fmt/format.h>

#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::call_error> final : public Effect {
 public:
  using Effect::Effect;

  int on_call(const Caller& /*caller*/, const Site& site) override {
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return 0;
    const int code = *rule->spec.error;
    fire(*rule, site, true, fmt::format("{} gives {}", site.call, errno_name(code)));
    return code;
  }
};

}  // namespace verbsim::detail
