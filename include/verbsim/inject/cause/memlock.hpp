#pragma once

#include <cstdint>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// Lowers the limit that the device checks as it pins memory.
template <>
class EffectOf<Kind::memlock> final : public Effect {
 public:
  using Effect::Effect;

  int on_pin(const Caller& caller, const Site& site, std::uint64_t bytes) override {
    return refuse_if(caller, site, [&](const ArmedRule& rule) {
      return caller.process.pinned.refusal(site.call, bytes, *rule.spec.limit);
    });
  }

  void on_getrlimit(const Caller& caller, Memlock& seen) override {
    each_rule([&](const ArmedRule& rule) {
      if (rule.covers(caller.process.host, caller.backend.now()) && *rule.spec.limit < seen.limit)
        seen = {*rule.spec.limit, caller.process.pinned.in_use()};
    });
  }
};

}  // namespace verbsim::detail
