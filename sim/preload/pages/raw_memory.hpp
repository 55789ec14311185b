// Allocators unmap memory with their locks held, so the code that hears of it must not call them.
#pragma once

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <new>
#include <verbsim/core/detail/pages.hpp>

namespace verbsim::preload::pages {

inline std::uint64_t page_bytes() { return static_cast<std::uint64_t>(getpagesize()); }

/// Whole pages of this machine.
struct Range {
  std::uint64_t start = 0;
  std::uint64_t end = 0;

  /// Those that some bytes touch.
  static Range around(std::uint64_t address, std::uint64_t length) {
    return {address - address % page_bytes(), detail::round_up(address + length, page_bytes())};
  }

  [[nodiscard]] bool empty() const { return end <= start; }
  [[nodiscard]] std::uint64_t size() const { return end - start; }
  [[nodiscard]] Range within(Range other) const {
    return {std::max(start, other.start), std::min(end, other.end)};
  }
};

/// The kernel would choose the hole that the program has just made, where the program may next map
/// with MAP_FIXED. These addresses are far from its choices, yet valid under ThreadSanitizer and,
/// where libraries lie low, under valgrind.
inline std::uint64_t distant_address(std::uint64_t size) {
  constexpr std::uint64_t gib = 1U << 30U;
  static constinit std::atomic<std::uint64_t> used = 0;
  const std::uint64_t libraries = reinterpret_cast<std::uintptr_t>(&used) / gib * gib;
  const std::uint64_t first = libraries > 1024 * gib ? libraries - 256 * gib : 16 * gib;
  return first + used.fetch_add(detail::round_up(size, page_bytes())) % (32 * gib);
}

/// Zeroed pages, at `address` unless that is 0. Returns 0 on failure.
inline std::uint64_t map_pages(std::uint64_t size, std::uint64_t address = 0) {
  const long mapped = syscall(
      SYS_mmap, address != 0 ? address : distant_address(size), size, PROT_READ | PROT_WRITE,
      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED : 0), -1, 0L);
  return mapped == -1 ? 0 : static_cast<std::uint64_t>(mapped);
}

class RawMemory final : public std::pmr::memory_resource {
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    // What is left around an aligned block is never touched, and so takes no memory.
    const std::uint64_t address = map_pages(size + (alignment > page_bytes() ? alignment : 0));
    if (address == 0) throw std::bad_alloc{};
    return detail::memory_at(detail::round_up(address, alignment));
  }
  void do_deallocate(void* block, std::size_t size, std::size_t /*alignment*/) override {
    syscall(SYS_munmap, block, size);
  }
  [[nodiscard]] bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }
};

}  // namespace verbsim::preload::pages
