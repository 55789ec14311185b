#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <cstring>

// What DC, SRD and WQEs from a program's own ring need to say, and `ibv_send_wr` has no field for.
// It lies where a bind's fields would, so that every layer copies it with the request.
namespace verbsim::detail {

/// Bits of `send_flags` that verbs does not use.
inline constexpr unsigned send_is_extended = 1U << 30U;
/// No provider has seen the request, so only the adapter's own limits apply.
inline constexpr unsigned send_is_raw = 1U << 29U;

/// Of a raw request that does nothing but complete.
inline constexpr ibv_wr_opcode no_operation = IBV_WR_DRIVER1;

/// In a raw request, an SGE with this key is inline data. No region has it.
inline constexpr std::uint32_t inline_key = 0x100;

struct SendExtension {
  // The destination has one of these two. They are followed only during the post.
  const ibv_ah* ah = nullptr;
  const ibv_ah_attr* path = nullptr;
  std::uint64_t key = 0;  // The DC access key, or the Q_Key.
  /// A literal that says why the WQE is malformed, if it is.
  const char* defect = nullptr;
  std::uint32_t qp = 0;
};
static_assert(sizeof(SendExtension) <= sizeof(ibv_send_wr::bind_mw));

inline void extend(ibv_send_wr& wr, const SendExtension& extension) {
  wr.send_flags |= send_is_extended;
  std::memcpy(&wr.bind_mw, &extension, sizeof extension);
}

inline SendExtension extension_of(const ibv_send_wr& wr) {
  SendExtension extension;
  if ((wr.send_flags & send_is_extended) != 0)
    std::memcpy(static_cast<void*>(&extension), &wr.bind_mw, sizeof extension);
  return extension;
}

constexpr bool is_raw(const ibv_send_wr& wr) { return (wr.send_flags & send_is_raw) != 0; }

}  // namespace verbsim::detail
