#pragma once

// Simulated hosts on one switch, in virtual time. Everything runs on the calling thread, so code
// that needs threads of its own, or file descriptors to wait on, cannot run here.

#include <verbsim/fabric/fabric.hpp>
#include <verbsim/fabric/stalled.hpp>
