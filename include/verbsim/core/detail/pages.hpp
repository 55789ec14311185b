#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace verbsim::detail {

/// Of the machines that profiles model. System calls take this machine's.
inline constexpr std::uint64_t page_size = 4096;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// Linux charges every page that a range touches.
constexpr std::uint64_t bytes_pinned_for(std::uint64_t address, std::uint64_t length) {
  return round_up(address % page_size + length, page_size);
}

/// For a system call that takes whole pages, a length and one more argument.
inline bool on_pages(long call, std::uint64_t start, std::uint64_t length, int argument) {
  const std::uint64_t offset = start % static_cast<std::uint64_t>(getpagesize());
  return syscall(call, start - offset, offset + length, argument) == 0;
}

/// mincore touches nothing, but fails where pinning would: on unmapped pages. msync would be
/// quicker, but valgrind takes it for a use of the bytes.
inline bool is_mapped(std::uint64_t start, std::uint64_t length) {
  const auto page = static_cast<std::uint64_t>(getpagesize());
  std::array<unsigned char, 4096> resident;  // NOLINT(*-member-init): it is only written.
  std::uint64_t left = start % page + length;
  for (std::uint64_t at = start - start % page; left > 0;) {
    const std::uint64_t part = std::min(left, resident.size() * page);
    if (syscall(SYS_mincore, at, part, resident.data()) != 0 && errno == ENOMEM) return false;
    at += part;
    left -= part;
  }
  return true;
}

/// The advice fails on pages with the wrong protection, but on any page before Linux 5.14.
inline bool populates(std::uint64_t start, std::uint64_t length, int advice) {
  return on_pages(SYS_madvise, start, length, advice);
}

inline bool surely_denies(std::uint64_t start, std::uint64_t length, int advice) {
  return !populates(start, length, advice) && errno == EINVAL &&
         populates(reinterpret_cast<std::uintptr_t>(&advice), 1, advice);
}

inline std::byte* memory_at(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace verbsim::detail
