#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <stdexcept>
#include <type_traits>

namespace verbsim {
namespace detail {

[[noreturn]] inline void out_of_bounds(std::uint64_t offset, std::uint64_t length,
                                       std::uint64_t size) {
  throw std::out_of_range(
      fmt::format("{} bytes at offset {} do not fit in {} bytes", length, offset, size));
}

inline void check_bounds(std::uint64_t offset, std::uint64_t length, std::uint64_t size) {
  if (offset > size || length > size - offset) out_of_bounds(offset, length, size);
}

}  // namespace detail

/// Part of a registered region. Like std::span, it does not keep the region alive.
template <class Byte>
class BasicSlice {
 public:
  /// An empty slice.
  BasicSlice() = default;
  /// For memory registered by other means. Nothing checks the key until the adapter does.
  explicit BasicSlice(const ibv_sge& native) : native_(native) {}

  /// A Slice converts to a ConstSlice.
  template <class Other>
    requires(std::is_const_v<Byte> && !std::is_const_v<Other>)
  BasicSlice(BasicSlice<Other> other) : native_(other.native()) {}  // NOLINT(*-explicit-*)

  /// In bytes.
  [[nodiscard]] std::uint32_t size() const { return native_.length; }
  /// Its first byte.
  [[nodiscard]] Byte* data() const {
    return reinterpret_cast<Byte*>(native_.addr);  // NOLINT(performance-no-int-to-ptr)
  }
  /// Its memory, for the program to use.
  [[nodiscard]] std::span<Byte> bytes() const { return {data(), size()}; }
  /// Its address, length and lkey.
  [[nodiscard]] const ibv_sge& native() const { return native_; }

  /// A part of it. Throws std::out_of_range.
  [[nodiscard]] BasicSlice slice(std::size_t offset, std::size_t length) const {
    detail::check_bounds(offset, length, size());
    return BasicSlice{{native_.addr + offset, static_cast<std::uint32_t>(length), native_.lkey}};
  }

 private:
  ibv_sge native_{};
};

/// Memory that the adapter may write.
using Slice = BasicSlice<std::byte>;
/// Memory that it may only read.
using ConstSlice = BasicSlice<const std::byte>;

static_assert(sizeof(Slice) == sizeof(ibv_sge) && std::is_standard_layout_v<Slice>,
              "an array of slices is posted as it stands");

/// Part of a peer's region. Plain data: send it over any channel.
struct RemoteSlice {
  std::uint64_t address = 0;  ///< Of its first byte, as the peer's adapter knows it.
  /// In bytes. Only `slice` checks it, and the adapter goes by the region.
  std::uint64_t size = 0;
  std::uint32_t key = 0;  ///< The rkey.

  /// A part of it. Throws std::out_of_range.
  [[nodiscard]] RemoteSlice slice(std::uint64_t offset, std::uint64_t length) const {
    detail::check_bounds(offset, length, size);
    return {address + offset, length, key};
  }
};

}  // namespace verbsim
