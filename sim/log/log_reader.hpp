#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/units.hpp>
#include "log/interpreter.hpp"

namespace verbsim::detail::log {

/// Reads a log of any size in pieces, through a window of fixed size. Lines mean nothing to the
/// window, so one huge line costs what the same bytes would as many.
class LogReader {
 public:
  void feed(std::string_view bytes) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), stride))) {
      append(bytes.substr(0, stride));
      if (window_.size() >= stride + 2 * margin) read_until(window_.size() - margin);
    }
  }

  Findings finish() && {
    const bool ends_mid_line = !window_.empty() && window_.back() != '\n';
    read_until(window_.size());
    Findings found = std::move(interpreter_.findings());
    found.lines = line_ - 1 + static_cast<std::uint64_t>(std::ranges::count(window_, '\n')) +
                  (ends_mid_line ? 1 : 0);
    return found;
  }

 private:
  static constexpr std::size_t stride = 128 * KiB;
  /// More than any rule looks to either side.
  static constexpr std::size_t margin = 3 * KiB;

  enum class Escape : std::uint8_t { none, begun, in_sequence };

  static const PhraseFinder& finder() {
    static const PhraseFinder shared{Vocabulary{}.terms};
    return shared;
  }

  /// Leaves out colour codes, and the zero bytes of a log that was saved as UTF-16.
  void append(std::string_view bytes) {
    std::size_t size = window_.size();
    window_.resize(size + bytes.size());
    char* const kept = window_.data();
    Escape escape = escape_;
    for (const char c : bytes) {
      if (c == '\0') continue;
      if (c == '\x1b') {
        escape = Escape::begun;
      } else if (escape == Escape::none || c == '\n') {
        escape = Escape::none;
        kept[size++] = c == '\r' ? ' ' : c;
      } else {
        const bool goes_on = c < '@' || (escape == Escape::begun && c == '[');
        escape = goes_on ? Escape::in_sequence : Escape::none;
      }
    }
    escape_ = escape;
    window_.resize(size);
  }

  void read_until(std::size_t end) {
    hits_.clear();
    finder().find(window_, line_, hits_);
    const Passage passage{window_, offset_, hits_};
    for (std::size_t i = 0; i < hits_.size() && hits_[i].begin < end; ++i) {
      if (hits_[i].begin >= read_ && hits_[i].meaning.role != Role::none)
        interpreter_.read(passage, i);
    }
    const std::size_t dropped = end - std::min(end, margin);
    line_ += static_cast<std::uint64_t>(
        std::ranges::count(std::string_view{window_}.substr(0, dropped), '\n'));
    offset_ += dropped;
    read_ = end - dropped;
    window_.erase(0, dropped);
  }

  std::string window_;
  std::size_t read_ = 0;
  std::uint64_t offset_ = 0;
  std::uint64_t line_ = 1;
  Escape escape_ = Escape::none;
  std::vector<Hit> hits_;
  Interpreter interpreter_;
};

}  // namespace verbsim::detail::log
