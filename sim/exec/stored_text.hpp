#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <string_view>

namespace verbsim::exec {

/// Text without a pointer. What does not fit is cut off.
template <std::size_t Room>
class StoredText {
 public:
  static constexpr std::size_t room = Room;

  void assign(std::string_view text) { length_ = text.copy(bytes_.data(), Room); }
  void append(std::string_view text) {
    const std::size_t at = length();
    length_ = at + text.copy(bytes_.data() + at, Room - at);
  }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), length()}; }

 private:
  /// Read once, since another process may be scribbling on it.
  [[nodiscard]] std::size_t length() const {
    const std::size_t stored = *static_cast<const volatile std::size_t*>(&length_);
    return std::min(stored, Room);
  }

  std::size_t length_ = 0;
  std::array<char, Room> bytes_{};
};

}  // namespace verbsim::exec
