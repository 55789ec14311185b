// verbsim's exit statuses, and its own words on standard error.
#pragma once

#include <cstdio>
#include <string>
#include <verbsim/core/detail/printable.hpp>

namespace verbsim::cli {

inline constexpr int exit_as_expected = 0;
inline constexpr int exit_mismatch = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_unfired = 125;

/// To standard error, which may be closed.
inline void complain(const std::string& message) {
  std::fputs(("verbsim: " + detail::printable(message) + '\n').c_str(), stderr);
}

}  // namespace verbsim::cli
