#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::unsupported_qp> final : public Effect {
 public:
  using Effect::Effect;

  int on_create_qp(const Caller& caller, const ibv_qp_init_attr& attr) override {
    return refuse_if(caller, caller.site(),
                     [&](ArmedRule& rule) { return judge(rule.spec, attr); });
  }

 private:
  static Refusal judge(RuleSpec& spec, const ibv_qp_init_attr& attr) {
    if (spec.qp_type && spec.qp_type != attr.qp_type) return {};
    const ibv_qp_cap cap = shape_of(attr).cap;
    if (spec.max_sge && std::max(cap.max_send_sge, cap.max_recv_sge) > *spec.max_sge)
      return {EINVAL, fmt::format("a QP may have {} SGEs", *spec.max_sge)};
    if (spec.max_inline && cap.max_inline_data > *spec.max_inline)
      return {EINVAL, fmt::format("a QP may have {} inline bytes", *spec.max_inline)};
    if (spec.max_sge || spec.max_inline) return {};
    // A rule with no keys goes on refusing the type that it meets first.
    spec.qp_type = attr.qp_type;
    return {EOPNOTSUPP, fmt::format("there are no {} queue pairs", name(attr.qp_type))};
  }
};

}  // namespace verbsim::detail
