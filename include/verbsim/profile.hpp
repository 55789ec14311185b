#pragma once

// Adapter models as data: limits, pinned bytes, timers and statuses, each marked with its basis.

#include <verbsim/profile/built_in.hpp>
#include <verbsim/profile/lookup.hpp>
#include <verbsim/profile/profile.hpp>
