#pragma once

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <span>
#include <system_error>

namespace verbsim::detail {

/// A fiber's stack. A few are kept for reuse, as a sweep would spend a tenth of its time on new
/// ones.
class FiberStack {
 public:
  // As large as a main thread's; untouched pages cost nothing.
  static constexpr std::size_t size = 8U << 20U;
  static constexpr std::size_t guard_size = 64U << 10U;

  FiberStack() : base_(take()) {}
  FiberStack(const FiberStack&) = delete;
  FiberStack& operator=(const FiberStack&) = delete;
  ~FiberStack() {
    for (std::atomic<void*>& spare : spares) {
      if (void* none = nullptr; spare.compare_exchange_strong(none, base_)) return;
    }
    munmap(base_, size);
  }

  [[nodiscard]] std::span<std::byte> bytes() const {
    return {static_cast<std::byte*>(base_), size};
  }

 private:
  static void* take() {
    for (std::atomic<void*>& spare : spares) {
      if (void* base = spare.exchange(nullptr)) return base;
    }
    void* base = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
      throw std::system_error(errno, std::generic_category(), "an actor's stack");
    mprotect(base, guard_size, PROT_NONE);
    return base;
  }

  static inline std::array<std::atomic<void*>, 8> spares{};

  void* base_;
};

}  // namespace verbsim::detail
