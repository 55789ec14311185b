#pragma once

// Hosts, actors and faults on any device. Scenario files are read and run by the code in detail/,
// whose interface is `verbsim run`; only that code needs toml++, nlohmann-json and range-v3.

#include <verbsim/scenario/explore.hpp>
#include <verbsim/scenario/testbed.hpp>
