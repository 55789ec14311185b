#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string_view>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::descriptor_exhaustion> final : public Effect {
 public:
  using Effect::Effect;

  void on_plan_pool(const Caller& caller, std::string_view pool, std::uint64_t& capacity) override {
    if (const ArmedRule* rule = tightest(caller, pool)) capacity = *rule->spec.limit;
  }

  void on_acquire(const Caller& caller, std::string_view pool, std::uint64_t in_use,
                  std::uint64_t& capacity) override {
    ArmedRule* rule = tightest(caller, pool);
    if (rule == nullptr || !rule->triggers(caller.site())) return;
    capacity = *rule->spec.limit;
    if (in_use < capacity) {
      rule->refund(caller.process.id);
    } else {
      fire(*rule, caller.site(), false, fmt::format("all {} of {} are in use", in_use, pool));
    }
  }

  void on_pool_wait(const Caller& caller, std::string_view pool) override {
    if (ArmedRule* rule = tightest(caller, pool)) fire(*rule, caller.site(), false, {});
  }

 private:
  [[nodiscard]] ArmedRule* tightest(const Caller& caller, std::string_view pool) const {
    ArmedRule* found = nullptr;
    each_rule([&](ArmedRule& rule) {
      if ((!rule.spec.pool || rule.spec.pool == pool) &&
          rule.covers(caller.process.host, caller.backend.now()) &&
          (found == nullptr || rule.spec.limit < found->spec.limit))
        found = &rule;
    });
    return found;
  }
};

}  // namespace verbsim::detail
