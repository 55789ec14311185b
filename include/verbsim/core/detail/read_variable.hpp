#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <stdexcept>
#include <verbsim/core/detail/parse.hpp>

namespace verbsim::detail {

/// Calls `read` if the environment variable is not blank, and adds its name to any complaint.
template <class Read>
void read_variable(const char* variable, Read read) {
  const char* value =
      std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nothing here sets any.
  if (value == nullptr || trimmed(value).empty()) return;
  try {
    read(trimmed(value));
  } catch (const std::invalid_argument& complaint) {
    throw std::invalid_argument(fmt::format("{}: {}", variable, complaint.what()));
  }
}

}  // namespace verbsim::detail
