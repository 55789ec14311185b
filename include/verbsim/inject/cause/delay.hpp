#pragma once

#include <verbsim/inject/cause/wire_fault.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::delay> final : public WireFault {
 public:
  using WireFault::WireFault;

  void strike(const ArmedRule& rule, model::PacketFate& fate) const override {
    fate.stall = *rule.spec.duration;
  }
};

}  // namespace verbsim::detail
