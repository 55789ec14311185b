#pragma once

// Hosts, actors and faults on any device, and the sweeps and searches that run a test many times.

#include <verbsim/testbed/explore.hpp>
#include <verbsim/testbed/testbed.hpp>
