#pragma once

// Most traffic is routine: a send or write on a healthy RC QP, between single buffers. Functions
// with `routine` in their names handle only that. They check first and return false, having changed
// nothing, for the general code to take over. They are `flatten`, so what they seldom reach is
// `noinline`.
namespace verbsim::detail {

/// Whether to skip work that cannot change the outcome. Only the test of that claim clears it.
inline bool takes_shortcuts = true;

}  // namespace verbsim::detail
