#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <bit>
#include <cstddef>
#include <string_view>
#include <utility>

namespace verbsim::c_api {

struct LinkRate {
  int lanes = 0;
  double gigabits = 0;  // Of all lanes together.
  std::string_view name;
};

/// Zero for a width or speed that has no name.
inline LinkRate rate_of(const ibv_port_attr& port) {
  constexpr std::array lanes{1, 4, 8, 12, 2};
  constexpr auto speeds = std::to_array<std::pair<double, std::string_view>>({{2.5, "SDR"},
                                                                              {5, "DDR"},
                                                                              {10, "QDR"},
                                                                              {10, "FDR10"},
                                                                              {14, "FDR"},
                                                                              {25, "EDR"},
                                                                              {50, "HDR"},
                                                                              {100, "NDR"}});
  const auto width = static_cast<std::size_t>(std::countr_zero(port.active_width));
  const auto speed = static_cast<std::size_t>(std::countr_zero(port.active_speed));
  if (width >= lanes.size() || speed >= speeds.size()) return {};
  return {lanes.at(width), speeds.at(speed).first * lanes.at(width), speeds.at(speed).second};
}

}  // namespace verbsim::c_api
