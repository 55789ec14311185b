#pragma once

// The state of a cluster: hosts, adapters, ports, addresses, links, pinned memory and
// counters. Fault rules change it. The simulated adapter and the wires read it, and so does the
// emulation over a real device. It has no clock or I/O, and nothing here is public.

#include <verbsim/model/charges.hpp>
#include <verbsim/model/cluster.hpp>
#include <verbsim/model/live_objects.hpp>
#include <verbsim/model/packet_filter.hpp>
#include <verbsim/model/process.hpp>
