#pragma once

#include "explore/arguments.hpp"

namespace verbsim::cli {

/// Returns the exit status. Throws on bad input.
int explore(const exploring::Arguments& given);

}  // namespace verbsim::cli
