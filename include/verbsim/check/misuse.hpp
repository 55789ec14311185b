#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace verbsim {

/// A mistake in the use of verbs. Releases may add kinds.
enum class Misuse : std::uint8_t {
  buffer_changed,         ///< A send's source changed before the send ended.
  buffer_deregistered,    ///< A region went while a request named it.
  region_unmapped,        ///< A region's pages were unmapped, moved or released.
  cq_too_small,           ///< A CQ's queues can complete more than it holds.
  never_signalled,        ///< Unsignalled requests took every slot of a send queue.
  unacknowledged_events,  ///< An object was destroyed with events that were not acknowledged.
  leak,                   ///< An object was left when its device was closed.
  sends_outstanding,      ///< A live QP was destroyed before its sends had ended.
  // These are warnings, unless checking is strict.
  read_depth_mismatch,  ///< A QP may have more reads in flight than its peer takes.
  ignored_refusal,      ///< A post was refused, and the program went on as if it had not been.
  destroyed_in_use,     ///< An object was destroyed while another thread used it.
};

/// As reports spell it, such as "cq-too-small".
constexpr std::string_view name(Misuse kind) {
  constexpr auto names = std::to_array<std::string_view>(
      {"buffer-changed", "buffer-deregistered", "region-unmapped", "cq-too-small",
       "never-signalled", "unacknowledged-events", "leak", "sends-outstanding",
       "read-depth-mismatch", "ignored-refusal", "destroyed-in-use"});
  return names.at(static_cast<std::size_t>(kind));
}

/// One mistake that the checker has found.
struct MisuseReport {
  Misuse kind{};  ///< Which mistake it is.
  /// Names the object, the call that created it and the way out.
  std::string text;
};

namespace detail {
constexpr bool is_warning(Misuse kind) { return kind >= Misuse::read_depth_mismatch; }
}  // namespace detail

}  // namespace verbsim
