#pragma once

#include <cstdint>
#include <verbsim/core/units.hpp>

namespace verbsim::detail::model {

/// The id of the rule that brought a change about, so that all of its changes can be ended
/// together.
using Cause = std::uint32_t;

/// How long a change to the model lasts.
struct Period {
  Cause cause = 0;
  Duration from{};
  Duration until = forever;
};

}  // namespace verbsim::detail::model
