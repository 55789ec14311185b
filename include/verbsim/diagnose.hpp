#pragma once

// From what a program can see (errno, completions, events and limits) to a kind, likely causes and
// a remedy. It knows nothing of the injector or the simulator, so it serves in production too.

#include <verbsim/diagnose/diagnosis.hpp>
#include <verbsim/diagnose/evidence.hpp>
