#pragma once

#include <cstdint>
#include <string_view>

namespace verbsim {

/// Where a program's own pools meet the injector. A pool names itself in each call, and a
/// `descriptor-exhaustion` rule may then replace its capacity. With no injector, nothing changes.
class FaultPoints {
 public:
  /// With no injector behind it.
  FaultPoints() = default;
  FaultPoints(const FaultPoints&) = delete;
  FaultPoints& operator=(const FaultPoints&) = delete;
  virtual ~FaultPoints() = default;

  /// The capacity to plan with.
  virtual std::uint64_t pool_capacity(std::string_view /*pool*/, std::uint64_t configured) {
    return configured;
  }

  /// The capacity for one acquisition, which must fail if `in_use` has reached it.
  virtual std::uint64_t pool_acquiring(std::string_view /*pool*/, std::uint64_t configured,
                                       std::uint64_t /*in_use*/) {
    return configured;
  }

  /// The capacity took effect with no acquisition failing, as when flow control makes someone wait.
  virtual void pool_held_back(std::string_view /*pool*/) {}
};

}  // namespace verbsim
