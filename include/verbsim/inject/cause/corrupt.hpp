#pragma once

#include <verbsim/inject/cause/wire_fault.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::corrupt> final : public WireFault {
 public:
  using WireFault::WireFault;

  void strike(const ArmedRule& /*rule*/, model::PacketFate& fate) const override {
    fate.corrupted = true;
  }
};

}  // namespace verbsim::detail
