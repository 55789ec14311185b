#pragma once

#include <fmt/format.h>

#include <chrono>
#include <cstdint>
#include <ctime>
#include <limits>
#include <string>

namespace verbsim {

/// A span of time, or a moment counted from the start of a backend's clock.
using Duration = std::chrono::nanoseconds;

/// A timeout that never ends.
inline constexpr Duration forever = Duration::max();
/// A limit that is never reached.
inline constexpr std::uint64_t unlimited = std::numeric_limits<std::uint64_t>::max();

/// In bytes.
inline constexpr std::uint64_t KiB = 1024;
/// In bytes.
inline constexpr std::uint64_t MiB = 1024 * KiB;
/// In bytes.
inline constexpr std::uint64_t GiB = 1024 * MiB;

/// A rate, in bits a second.
inline constexpr std::uint64_t Mbps = 1'000'000;
/// A rate, in bits a second.
inline constexpr std::uint64_t Gbps = 1000 * Mbps;

/// A machine in a fabric or testbed, counted from 0.
enum class Host : int {};

namespace detail {

constexpr int index_of(Host host) { return static_cast<int>(host); }

constexpr Duration later_by(Duration start, Duration span) {
  return span >= forever - start ? forever : start + span;
}

/// `std::min` of a list goes through memory, and every verbs call looks for the next deadline.
template <class... Rest>
constexpr Duration earliest(Duration first, Rest... rest) {
  ((first = rest < first ? rest : first), ...);
  return first;
}

constexpr timespec to_timespec(Duration span) {
  return {span.count() / 1'000'000'000, span.count() % 1'000'000'000};
}

constexpr Duration span_of(const timespec& time) {
  return std::chrono::seconds{time.tv_sec} + Duration{time.tv_nsec};
}

/// Exact, never rounded: a size near a limit must not print the same as the limit.
inline std::string size_text(std::uint64_t bytes) {
  if (bytes == unlimited) return "unlimited";
  if (bytes == 0) return "0";
  if (bytes % GiB == 0) return fmt::format("{} GiB", bytes / GiB);
  if (bytes % MiB == 0) return fmt::format("{} MiB", bytes / MiB);
  if (bytes % KiB == 0) return fmt::format("{} KiB", bytes / KiB);
  return fmt::format("{} B", bytes);
}

/// In the largest unit that loses nothing, for text that is read back.
inline std::string exact_duration_text(Duration span) {
  if (span == forever) return "forever";
  const auto ns = span.count();
  if (ns % 1'000'000'000 == 0) return fmt::format("{} s", ns / 1'000'000'000);
  if (ns % 1'000'000 == 0) return fmt::format("{} ms", ns / 1'000'000);
  return ns % 1000 == 0 ? fmt::format("{} us", ns / 1000) : fmt::format("{} ns", ns);
}

inline std::string duration_text(Duration span) {
  if (span == forever) return "forever";
  const auto ns = static_cast<double>(span.count());
  if (ns >= 1e11) return fmt::format("{:.0f} s", ns / 1e9);
  if (ns >= 999.5e6) return fmt::format("{:.3g} s", ns / 1e9);
  if (ns >= 999.5e3) return fmt::format("{:.3g} ms", ns / 1e6);
  return fmt::format("{:.3g} us", ns / 1e3);
}

}  // namespace detail
}  // namespace verbsim
