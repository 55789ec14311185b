#pragma once

#include <fmt/format.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace verbsim::io {

/// Calls `read` if the option was given, and adds the option to its complaint.
template <class Read>
void read_option(std::string_view flag, const std::optional<std::string>& value, Read read) {
  try {
    if (value) read(*value);
  } catch (const std::invalid_argument& complaint) {
    throw std::invalid_argument(fmt::format("{} {}: {}", flag, *value, complaint.what()));
  }
}

}  // namespace verbsim::io
