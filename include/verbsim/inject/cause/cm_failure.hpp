#pragma once

#include <fmt/format.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::cm_failure> final : public Effect {
 public:
  using Effect::Effect;

  /// A rule counts the call that its event answers.
  void add(ArmedRule& rule) override {
    rule.spec.call = "rdma_connect";
    if (rule.spec.event == CmError::addr_error) rule.spec.call = "rdma_resolve_addr";
    if (rule.spec.event == CmError::route_error) rule.spec.call = "rdma_resolve_route";
    Effect::add(rule);
  }

  std::optional<CmFailure> on_cm_call(const Site& site, Duration timeout) override {
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return std::nullopt;
    const RuleSpec& spec = rule->spec;
    const int status =
        spec.event == CmError::rejected && !rule->given.error ? *spec.reason : -*spec.error;
    fire(*rule, site, true,
         fmt::format("{} leads to {} with status {}", site.call, cm_error_name(*spec.event),
                     status));
    return CmFailure{static_cast<std::uint8_t>(*spec.event), status,
                     spec.duration.value_or(status == -ETIMEDOUT ? timeout : Duration{})};
  }
};

}  // namespace verbsim::detail
