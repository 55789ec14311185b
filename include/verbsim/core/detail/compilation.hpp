#pragma once

// With verbsim::compiled, headers only declare the functions that are marked VERBSIM_DECL, and a
// library defines them. Otherwise each header includes its `_impl.hpp` at its end.
#ifdef VERBSIM_SEPARATE_COMPILATION
#define VERBSIM_DECL
#else
#define VERBSIM_DECL inline
#endif
