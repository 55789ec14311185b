#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <verbsim/core/detail/parse.hpp>

namespace verbsim::detail {

/// A number of packets, or of payload bytes.
struct Traffic {
  [[nodiscard]] std::string text() const {
    if (in_bytes && amount != 0 && amount % KiB == 0) return size_text(amount);
    return fmt::format("{} {}{}", amount, in_bytes ? "byte" : "packet", amount == 1 ? "" : "s");
  }

  std::uint64_t amount = 0;
  bool in_bytes = false;
};

/// A number with no unit counts packets. Throws std::invalid_argument.
inline Traffic parse_traffic(std::string_view text) {
  const auto quantity = split_quantity(text);
  const bool packets = quantity && (quantity->unit.empty() || quantity->unit == "packet" ||
                                    quantity->unit == "packets");
  if (packets) return {parse_count(text.substr(0, text.find_first_of("pP")))};
  if (!quantity || !size_exponent(quantity->unit))
    reject(text, "a number of packets such as 1000, or a size such as 64MiB");
  return {parse_size(text), true};
}

}  // namespace verbsim::detail
