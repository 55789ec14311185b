#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// Refuses a request as a provider does when no slot is free.
template <>
class EffectOf<Kind::queue_full> final : public Effect {
 public:
  using Effect::Effect;

  int admit_post(const Site& site) override {
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return 0;
    fire(*rule, site, true, fmt::format("{} gives ENOMEM", site.call));
    return ENOMEM;
  }

  void on_device_refusal(const Site& site) override { uncount(site); }
};

}  // namespace verbsim::detail
