#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstdint>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::resource_limit> final : public Effect {
 public:
  using Effect::Effect;

  int on_create(const Caller& caller, const Site& site) override {
    const std::uint64_t live = cluster().host(site.host).object_counts[site.call];
    return refuse_if(caller, site, [&](const ArmedRule& rule) {
      if (live < *rule.spec.limit) return Refusal{};
      const int code = rule.spec.error.value_or(opens_a_file(site.call) ? EMFILE : ENOMEM);
      return Refusal{code,
                     fmt::format("{} gives {}, with {} made", site.call, errno_name(code), live)};
    });
  }
};

}  // namespace verbsim::detail
