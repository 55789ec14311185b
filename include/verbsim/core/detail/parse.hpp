#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/spelling.hpp>
#include <verbsim/core/kind.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/core/units.hpp>

// Values as people type them. Each parser throws std::invalid_argument with an example.
namespace verbsim::detail {

[[noreturn]] inline void reject(std::string_view text, std::string_view expected) {
  throw std::invalid_argument(fmt::format("'{}' is not {}", text, expected));
}

constexpr std::string_view trimmed(std::string_view text) {
  const std::size_t start = text.find_first_not_of(" \t");
  if (start == std::string_view::npos) return {};
  return text.substr(start, text.find_last_not_of(" \t") + 1 - start);
}

inline std::uint64_t parse_count(std::string_view text, std::uint64_t least = 0,
                                 std::uint64_t most = unlimited) {
  std::string_view digits = trimmed(text);
  const bool hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (hex) digits.remove_prefix(2);
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value, hex ? 16 : 10);
  if (error != std::errc{} || end != digits.end() || value < least || value > most) {
    reject(text, most == unlimited ? fmt::format("a whole number, {} or more", least)
                                   : fmt::format("a whole number from {} to {}", least, most));
  }
  return value;
}

inline std::uint32_t parse_u32(std::string_view text, std::uint32_t most = 0xffffffff) {
  return static_cast<std::uint32_t>(parse_count(text, 0, most));
}

inline std::uint8_t parse_u8(std::string_view text, std::uint8_t least = 0) {
  return static_cast<std::uint8_t>(parse_count(text, least, 0xff));
}

struct Quantity {
  double number = 0;
  std::string unit;
};

inline std::optional<Quantity> split_quantity(std::string_view text) {
  text = trimmed(text);
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || !std::isfinite(number) || number < 0) return std::nullopt;
  return Quantity{number, folded({end, text.end()})};
}

/// The power of two that a unit of size stands for. Every unit is binary, as in ulimit and
/// perftest.
inline std::optional<int> size_exponent(std::string_view folded_unit) {
  constexpr auto units =
      std::to_array<std::string_view>({"", "b", "byte", "bytes", "k", "kb", "kib", "kbytes", "m",
                                       "mb", "mib", "mbytes", "g", "gb", "gib", "gbytes"});
  const auto* unit = std::ranges::find(units, folded_unit);
  if (unit == units.end()) return std::nullopt;
  return 10 * static_cast<int>((unit - units.begin()) / 4);
}

/// 64k, 64KB and 64 KiB are all 65536.
inline std::uint64_t parse_size(std::string_view text, std::uint64_t most = 1024 * GiB) {
  const auto quantity = split_quantity(text);
  const auto exponent = quantity ? size_exponent(quantity->unit) : std::nullopt;
  if (!exponent) reject(text, "a size such as 4096 or 64KiB");
  const double bytes = std::ldexp(quantity->number, *exponent);
  if (bytes != std::floor(bytes)) reject(text, "a whole number of bytes");
  if (bytes > static_cast<double>(most)) reject(text, "within the limit of " + size_text(most));
  return static_cast<std::uint64_t>(bytes);
}

inline Duration parse_duration(std::string_view text) {
  if (folded(text) == "forever") return forever;
  constexpr auto units = std::to_array<std::pair<std::string_view, double>>(
      {{"ns", 1}, {"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"min", 60e9}, {"h", 3600e9}});
  constexpr double year = 365 * 24 * 3600e9;
  if (const auto quantity = split_quantity(text)) {
    if (quantity->number == 0 && quantity->unit.empty()) return {};
    for (const auto& [unit, ns] : units) {
      if (unit != quantity->unit) continue;
      if (quantity->number * ns > year) reject(text, "within the limit of a year");
      return Duration{std::llround(quantity->number * ns)};
    }
  }
  reject(text, "a time such as 250ms, 2s or 5min");
}

inline Duration parse_up_to_a_day(std::string_view text) {
  const Duration span = parse_duration(text);
  if (span > std::chrono::hours{24}) reject(text, "within the limit of a day");
  return span;
}

inline double parse_time_scale(std::string_view text) {
  const auto scale = split_quantity(text);
  if (!scale || (!scale->unit.empty() && scale->unit != "x") || scale->number < 1 ||
      scale->number > 1e9) {
    reject(text, "a factor from 1 to 1000000000");
  }
  return scale->number;
}

inline double parse_probability(std::string_view text) {
  if (const auto quantity = split_quantity(text)) {
    if (quantity->unit.empty() && quantity->number <= 1) return quantity->number;
    if (quantity->unit == "%" && quantity->number <= 100) return quantity->number / 100;
  }
  reject(text, "a probability such as 0.05 or 5%");
}

inline bool parse_flag(std::string_view text) {
  const std::string word = folded(text);
  if (word != "true" && word != "false") reject(text, "true or false");
  return word == "true";
}

/// By name or by number.
inline int parse_errno(std::string_view text) {
  constexpr int last_errno = EHWPOISON;
  if (folded(text) == "enotsup") return ENOTSUP;
  if (const auto number = split_quantity(text); number && number->unit.empty())
    return static_cast<int>(parse_count(text, 1, last_errno));
  std::vector<std::string_view> names;
  std::vector<int> codes;
  for (int code = 1; code <= last_errno; ++code) {
    if (strerrorname_np(code) == nullptr) continue;
    names.emplace_back(strerrorname_np(code));
    codes.push_back(code);
  }
  return codes[choose("errno", text, names)];
}

inline Kind parse_kind(std::string_view text) {
  return static_cast<Kind>(choose("kind", text, kind_names));
}

/// By name, or by the number that logs print.
inline ibv_wc_status parse_status(std::string_view text) {
  return static_cast<ibv_wc_status>(split_quantity(text)
                                        ? parse_count(text, 0, status_names.size() - 1)
                                        : choose("status", text, status_names, "IBV_WC_"));
}

/// A real device's name is taken as it is.
inline std::string parse_device(std::string_view text) {
  return std::string{folded(text) == "sim" ? "sim" : text};
}

inline ibv_qp_state parse_state(std::string_view text) {
  return static_cast<ibv_qp_state>(choose("state", text, state_names, "IBV_QPS_"));
}

inline ibv_qp_type parse_qp_type(std::string_view text) {
  constexpr auto names = std::to_array<std::string_view>({"rc", "uc", "ud", "dc", "srd"});
  constexpr std::array types{IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, qp_type_dc, qp_type_srd};
  return types.at(choose("QP type", text, names, "IBV_QPT_"));
}

}  // namespace verbsim::detail
