// verbsim's exit statuses, its output, and its own words on standard error.
#pragma once

#include <fmt/format.h>
#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/printable.hpp>

namespace verbsim::io {

inline constexpr int exit_as_expected = 0;
inline constexpr int exit_mismatch = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_unfired = 125;

inline std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

/// Throws std::system_error.
inline void print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    detail::throw_errno("cannot write to standard output");
}

/// To standard error, which may be closed.
inline void complain(const std::string& message) {
  std::fputs(("verbsim: " + detail::printable(message) + '\n').c_str(), stderr);
}

}  // namespace verbsim::io
