#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <compare>
#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "exec/stored_text.hpp"

namespace verbsim::exec {

/// A line for each frame, innermost first: its offset, exported symbol or "-", and file.
using StoredStack = StoredText<1536>;
inline constexpr std::size_t stored_frames = 14;

struct Frame {
  std::string module;
  std::uint64_t offset = 0;  // As addr2line takes it.
  std::string symbol{};

  auto operator<=>(const Frame&) const = default;

  [[nodiscard]] std::string module_name() const { return module.substr(module.rfind('/') + 1); }
  [[nodiscard]] std::string text() const { return fmt::format("{}+{:#x}", module_name(), offset); }
};

/// Without those of the libraries that every program has, which say nothing of this one.
inline std::vector<Frame> frames_of(const StoredStack& stack) {
  constexpr auto common =
      std::to_array<std::string_view>({"libc.so", "libstdc++.so", "libgcc_s.so", "linux-vdso",
                                       "libasan.so", "libibverbs.so", "librdmacm.so"});
  // The last line may have been cut off.
  std::istringstream lines{std::string{stack.view().substr(0, stack.view().rfind('\n') + 1)}};
  std::vector<Frame> frames;
  for (Frame frame; std::getline(lines >> frame.offset >> frame.symbol >> std::ws, frame.module);) {
    if (frame.symbol == "-") frame.symbol.clear();
    const std::string name = frame.module_name();
    if (std::ranges::none_of(common, [&](std::string_view one) { return name.starts_with(one); }))
      frames.push_back(frame);
  }
  return frames;
}

}  // namespace verbsim::exec
