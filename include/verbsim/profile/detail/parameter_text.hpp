#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/core/detail/printable.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/profile/detail/parameters.hpp>

namespace verbsim::detail {

// Parameters to and from the text of a profile file. Parsers throw std::invalid_argument.

inline constexpr auto atomics_names = std::to_array<std::string_view>({"none", "hca", "global"});
inline constexpr auto gpu_memory_names =
    std::to_array<std::string_view>({"none", "peer-memory", "dma-buf"});

/// A profile only views its texts, so those from files are kept until the process ends.
inline std::string_view lasting(std::string_view text) {
  static auto* const kept = new std::set<std::string, std::less<>>;
  static constinit std::mutex mutex;
  const std::scoped_lock lock{mutex};
  return *kept->emplace(text).first;
}

inline constexpr std::size_t longest_label = 60;

inline std::string_view parse_label(std::string_view text) {
  if (text.size() > longest_label || printable(text) != text)
    reject(text, fmt::format("printable text of at most {} bytes", longest_label));
  return lasting(text);
}

/// It becomes the name of a folder in the view of sysfs.
inline std::string_view parse_device_name(std::string_view text) {
  if (text.empty() || text.starts_with('.') || text.find_first_of("/ ") != std::string_view::npos)
    reject(text, "a device name such as mlx5_0");
  return parse_label(text);
}

template <class T>
void parse_parameter(const ParameterKey& key, std::string_view text, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value = parse_flag(text);
  } else if constexpr (std::is_same_v<T, ibv_wc_status>) {
    value = parse_status(text);
    if (value == IBV_WC_SUCCESS) reject(text, "an error status");
  } else if constexpr (std::is_same_v<T, ibv_atomic_cap>) {
    value = static_cast<T>(choose("kind of atomics", text, atomics_names));
  } else if constexpr (std::is_same_v<T, GpuMemory>) {
    value = static_cast<T>(choose("way to GPU memory", text, gpu_memory_names));
  } else if constexpr (std::is_same_v<T, int>) {
    value = parse_errno(text);
  } else {
    const Bounds& bounds = key.bounds;
    const auto quantity = split_quantity(text);
    const bool has_unit = quantity && !quantity->unit.empty() && !folded(text).starts_with("0x");
    const std::uint64_t number =
        parse_count(has_unit ? fmt::to_string(parse_size(text)) : std::string{text}, bounds.least,
                    std::min<std::uint64_t>(bounds.most, std::numeric_limits<T>::max()));
    if (bounds.power_of_two && !std::has_single_bit(number)) reject(text, "a power of two");
    value = static_cast<T>(number);
  }
}

/// As a TOML value.
template <class T>
std::string parameter_text(const ParameterKey& key, T value) {
  if constexpr (std::is_same_v<T, bool>) {
    return fmt::to_string(value);
  } else if constexpr (std::is_same_v<T, ibv_wc_status>) {
    return fmt::format("\"{}\"", name(value));
  } else if constexpr (std::is_same_v<T, ibv_atomic_cap>) {
    return fmt::format("\"{}\"", name_at(atomics_names, value));
  } else if constexpr (std::is_same_v<T, GpuMemory>) {
    return fmt::format("\"{}\"", name_at(gpu_memory_names, static_cast<std::size_t>(value)));
  } else if constexpr (std::is_same_v<T, int>) {
    return fmt::format("\"{}\"", errno_name(value));
  } else {
    // TOML's integers are signed.
    if (std::bit_width(value) > 63) return fmt::format("\"{:#x}\"", value);
    return key.hexadecimal ? fmt::format("{:#x}", value) : fmt::to_string(value);
  }
}

}  // namespace verbsim::detail
