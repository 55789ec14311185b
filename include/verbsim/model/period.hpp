#pragma once

#include <verbsim/core/units.hpp>

namespace verbsim::detail::model {

/// Identifies what brought a change about, so that all of its changes can be ended together.
using Cause = const void*;

/// How long a change to the model lasts.
struct Period {
  Cause cause = nullptr;
  Duration from{};
  Duration until = forever;
};

}  // namespace verbsim::detail::model
