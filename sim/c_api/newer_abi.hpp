// The types and constants that rdma-core gained after version 44, whose headers verbsim is built
// with. They are ABI, so their layouts cannot change.
#pragma once

#include <cstddef>
#include <cstdint>

namespace verbsim::c_api::abi {

/// ibv_mr_init_attr. A caller's struct may end after the last field that its mask names.
struct MrInitAttr {
  static constexpr std::uint64_t has_iova = 1U << 0U;
  static constexpr std::uint64_t has_addr = 1U << 1U;
  static constexpr std::uint64_t has_fd = 1U << 2U;
  static constexpr std::uint64_t has_fd_offset = 1U << 3U;
  static constexpr std::uint64_t has_dmah = 1U << 4U;
  static constexpr std::uint64_t has_buf = 1U << 5U;

  std::size_t length;
  int access;
  std::uint64_t comp_mask;
  std::uint64_t iova;
  void* addr;
  int fd;
  std::uint64_t fd_offset;
  void* dmah;
  void* buf;
};

// Of rdma_cm_event_type.
inline constexpr int cm_event_addrinfo_resolved = 16;
inline constexpr int cm_event_user = 18;

// Of rdma_addrinfo's ai_flags.
inline constexpr int rai_sa = 0x10;

}  // namespace verbsim::c_api::abi
