#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

namespace verbsim::detail::model {

/// One port's GID table. An address is known by its place among the port's own addresses at the
/// start.
class GidTable {
 public:
  /// An address vector holds the index in one byte.
  static constexpr std::uint32_t longest = 256;

  struct Removed {
    std::uint8_t index;
    std::uint8_t address;
  };

  /// Only RoCE's entries follow IP addresses, and so come and go.
  /// The first `hidden` entries belong to another network namespace.
  GidTable(std::uint32_t length, bool roce, std::uint8_t hidden = 0)
      : length_(std::min(length, longest)), roce_(roce), hidden_(hidden) {}

  bool operator==(const GidTable&) const = default;
  [[nodiscard]] bool hides(std::uint32_t index) const { return index < hidden_; }

  /// Adds one of the addresses that the port starts with.
  void fill(std::uint8_t address) {
    if (const std::uint32_t index = std::uint32_t{hidden_} + address; index < length_)
      slot(index) = address;
  }

  /// Empty for an unused entry. An index past the table is returned for the device to refuse.
  [[nodiscard]] std::optional<std::uint32_t> address_at(std::uint32_t index) const {
    if (index >= length_) return index;
    if (index >= slots_.size()) return std::nullopt;
    return slots_[index];
  }

  [[nodiscard]] std::optional<std::uint8_t> index_of(std::uint8_t address) const {
    const auto found = std::ranges::find(slots_, address);
    if (found == slots_.end()) return std::nullopt;
    return static_cast<std::uint8_t>(found - slots_.begin());
  }

  /// By default the last entry, which is the newest address.
  std::optional<Removed> remove(std::optional<std::uint8_t> index) {
    for (std::size_t at = slots_.size(); roce_ && at-- > 0;) {
      if (!slots_[at] || (index && *index != at)) continue;
      return Removed{static_cast<std::uint8_t>(at), *std::exchange(slots_[at], std::nullopt)};
    }
    return std::nullopt;
  }

  /// While a QP holds the old slot, Linux keeps it, and the address returns in another.
  void restore(Removed entry, bool held) {
    std::uint32_t at = held ? hidden_ : entry.index;
    while (at < length_ && (address_at(at) || (held && at == entry.index))) ++at;
    slot(at < length_ ? at : entry.index) = entry.address;
  }

 private:
  std::optional<std::uint8_t>& slot(std::size_t index) {
    if (index >= slots_.size()) slots_.resize(index + 1);
    return slots_[index];
  }

  std::uint32_t length_;
  bool roce_;
  std::uint8_t hidden_;
  std::vector<std::optional<std::uint8_t>> slots_;
};

}  // namespace verbsim::detail::model
