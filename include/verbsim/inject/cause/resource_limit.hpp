#pragma once

#include <fmt/format.h>
#include <numeric>

#include <cerrno>
#include <cstdint>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::resource_limit> final : public Effect {
 public:
  using Effect::Effect;

  int on_create(const Caller& caller, const Site& site) override {
    model::HostState& host = cluster().host(site.host);
    const std::size_t sort = model::sort_made_by(site.call);
    const auto& by_adapter = host.counters().objects.at(sort);
    // The object that is being made is counted already.
    const std::uint64_t here = std::accumulate(by_adapter.begin(), by_adapter.end(), 0U) - 1;
    return refuse_if(caller, site, [&](const ArmedRule& rule) {
      const std::uint64_t live = host.objects_in_use(sort, std::nullopt, here, *rule.spec.limit);
      if (live < *rule.spec.limit) return Refusal{};
      const int code = rule.spec.error.value_or(opens_a_file(site.call) ? EMFILE : ENOMEM);
      return Refusal{code,
                     fmt::format("{} gives {}, with {} made", site.call, errno_name(code), live)};
    });
  }
};

}  // namespace verbsim::detail
