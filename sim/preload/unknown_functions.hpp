// A later rdma-core has functions that this library does not define, and they would crash on a
// simulated object. So the program's references to them are pointed at stubs that refuse by name.
#pragma once

namespace verbsim::preload {

/// Call it before the program can have a simulated object.
void guard_unknown_functions();

/// Does the same for libraries that have been loaded since.
void guard_new_libraries();

/// What a program should get in place of rdma-core's function: verbsim's own, a stub, or null if
/// the real one will do. `version` may be null.
void* stand_in_for(const char* name, const char* version);

bool is_in_rdma_core(const void* address);

}  // namespace verbsim::preload
