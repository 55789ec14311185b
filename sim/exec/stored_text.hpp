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
    length_ += text.copy(bytes_.data() + length_, Room - length_);
  }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), std::min(length_, Room)}; }

 private:
  std::size_t length_ = 0;
  std::array<char, Room> bytes_{};
};

}  // namespace verbsim::exec
