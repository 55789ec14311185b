#pragma once

// The simulated adapter: the RC, UC, UD and XRC protocols with no clock, thread or I/O of their
// own. It never reads another host's objects, so any wire can carry its packets. Nothing here is
// public; use it through <verbsim/fabric.hpp>.

#include <verbsim/device/adapter.hpp>
#include <verbsim/device/simulated_backend.hpp>
