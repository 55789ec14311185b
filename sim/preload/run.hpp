// The run that this process is part of.
#pragma once

#include <system_error>
#include "exec/ledger.hpp"

namespace verbsim::preload {

/// False if the library was loaded without `verbsim exec`.
bool in_a_run();

// These throw std::system_error.

/// A descriptor that is not the caller's to close.
int run_folder();
exec::Ledger& ledger();

/// Says once, on standard error, why this process has no device.
void give_up(const std::exception& why);

}  // namespace verbsim::preload
