#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace verbsim::record {

/// Headers in network order.
struct BigEndian {
  BigEndian& put(std::size_t width, std::uint64_t value) {
    while (width-- > 0) bytes.push_back(static_cast<std::uint8_t>(value >> (8 * width)));
    return *this;
  }

  template <class Range>
  BigEndian& append(const Range& range) {
    const auto raw = std::as_bytes(std::span{range});
    const auto* first = reinterpret_cast<const std::uint8_t*>(raw.data());
    bytes.insert(bytes.end(), first, first + raw.size());
    return *this;
  }

  /// Adds zeros, or cuts off what does not fit.
  BigEndian& up_to(std::size_t size) {
    bytes.resize(size);
    return *this;
  }

  std::vector<std::uint8_t> bytes;
};

}  // namespace verbsim::record
