#pragma once

#include "exec/arguments.hpp"

namespace verbsim::cli {

/// Returns the exit status. Throws on bad input.
int execute(const exec::Arguments& arguments);

}  // namespace verbsim::cli
