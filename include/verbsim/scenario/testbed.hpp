#pragma once

// Kept for programs that include the header by this path.
#include <verbsim/testbed/testbed.hpp>
