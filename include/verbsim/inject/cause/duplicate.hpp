#pragma once

#include <verbsim/inject/cause/wire_fault.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::duplicate> final : public WireFault {
 public:
  using WireFault::WireFault;

  void strike(const ArmedRule& /*rule*/, model::PacketFate& fate) const override {
    fate.duplicated = true;
  }
};

}  // namespace verbsim::detail
