#pragma once

// Most traffic is a send or write on a healthy RC QP, between single buffers. Functions whose names
// end in `_fast` handle only that. They check first and return false, having changed nothing, so
// that the general path takes over. They are `flatten`, so what they seldom reach is `noinline`.
namespace verbsim::detail {

/// Whether to skip work that cannot change the outcome. Only the test of that claim clears it.
inline bool uses_fast_paths = true;

}  // namespace verbsim::detail
