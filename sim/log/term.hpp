#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace verbsim::detail::log {

/// What a phrase says of the words around it.
using Cues = std::uint8_t;
namespace cue {
inline constexpr Cues failure = 1U << 0U;
inline constexpr Cues rdma = 1U << 1U;
inline constexpr Cues completion = 1U << 2U;
inline constexpr Cues event = 1U << 3U;
inline constexpr Cues quiet = 1U << 4U;  // The line is only informational.
}  // namespace cue

enum class Role : std::uint8_t {
  none,
  call,
  object,
  error,
  status,
  event,
  cm_event,
  sign,
  label,
  adapter,
  mention
};

/// What the number after a phrase is.
enum class Label : std::uint8_t {
  status,
  code,  // Of a completion or of a call; only its surroundings tell.
  error_number,
  vendor_code,
  syndrome,
  dump,
  size,
  entries,
  inline_bytes,
  sends,
  receives,
  send_sges,
  receive_sges,
  gid_index,
  descriptors,

  memlock,
  memlock_kib,
  part_id,
};
inline constexpr std::size_t label_count = static_cast<std::size_t>(Label::part_id) + 1;

/// Things whose presence anywhere in a log changes how the rest reads.
enum class Mention : std::uint8_t { memlock, no_memlock_limit, ud, uc, dc, gpu, psm_memory_max };

struct Meaning {
  Role role = Role::none;
  std::uint16_t value = 0;
  Cues gives = 0;
  /// If any are set, one must be given nearby: the phrase is common outside RDMA.
  Cues needs = 0;
};

/// Only letters and digits count, in either case, so "reg mr" is also `ibv_reg_mr` and `RegMr`.
struct Term {
  std::string phrase;
  Meaning meaning;
};

}  // namespace verbsim::detail::log
