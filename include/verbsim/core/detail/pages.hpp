#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <cerrno>
#include <cstddef>
#include <cstdint>

namespace verbsim::detail {

inline constexpr std::uint64_t page_size = 4096;

constexpr std::uint64_t round_up(std::uint64_t value, std::uint64_t unit) {
  return (value + unit - 1) / unit * unit;
}

/// Linux charges every page that a range touches.
constexpr std::uint64_t pages_touched(std::uint64_t address, std::uint64_t length) {
  return round_up(address % page_size + length, page_size);
}

/// msync touches nothing with this flag, but fails where pinning would: on unmapped pages.
inline bool is_mapped(std::uint64_t start, std::uint64_t length) {
  return syscall(SYS_msync, start - start % page_size, pages_touched(start, length), MS_ASYNC) ==
             0 ||
         errno != ENOMEM;
}

/// The advice fails on pages with the wrong protection, but on any page before Linux 5.14.
inline bool populates(std::uint64_t start, std::uint64_t length, int advice) {
  return syscall(SYS_madvise, start - start % page_size, pages_touched(start, length), advice) == 0;
}

inline bool surely_denies(std::uint64_t start, std::uint64_t length, int advice) {
  return !populates(start, length, advice) && errno == EINVAL &&
         populates(reinterpret_cast<std::uintptr_t>(&advice), 1, advice);
}

inline std::byte* memory_at(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace verbsim::detail
