#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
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

/// msync touches nothing with this flag, but fails where pinning would: on unmapped pages.
inline bool is_mapped(std::uint64_t start, std::uint64_t length) {
  return on_pages(SYS_msync, start, length, MS_ASYNC) || errno != ENOMEM;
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
