#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace verbsim {

/// A mistake in the use of verbs. Releases may add kinds.
enum class Misuse : std::uint8_t {
  buffer_changed,
  buffer_deregistered,
  region_unmapped,
  cq_too_small,
  never_signalled,
  unacknowledged_events,
  leak,
  sends_outstanding,
  // These are warnings, unless checking is strict.
  read_depth_mismatch,
  ignored_refusal,
};

constexpr std::string_view name(Misuse kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"buffer-changed", "buffer-deregistered", "region-unmapped", "cq-too-small",
       "never-signalled", "unacknowledged-events", "leak", "sends-outstanding",
       "read-depth-mismatch", "ignored-refusal"});
  return names.at(static_cast<std::size_t>(kind));
}

struct MisuseReport {
  Misuse kind{};
  /// Names the object, the call that created it and the way out.
  std::string text;
};

namespace detail {
constexpr bool is_warning(Misuse kind) { return kind >= Misuse::read_depth_mismatch; }
}  // namespace detail

}  // namespace verbsim
