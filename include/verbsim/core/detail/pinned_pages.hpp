#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

// An adapter holds a region's pages, whatever the program then does to their addresses. Only
// `verbsim exec` sees those changes, so only it provides these classes.
namespace verbsim::detail {

/// The call that took pages away from their address.
struct PageLoss {
  const char* call = nullptr;
  const void* site = nullptr;

  explicit operator bool() const { return call != nullptr; }
};

/// One region's pages.
class PinnedPages {
 public:
  /// Where some of the region's bytes are now.
  struct Extent {
    std::span<std::byte> bytes;
    bool restricted = false;  // Only PageKeeper::copy_restricted may touch them.
    bool displaced = false;
  };

  PinnedPages() = default;
  PinnedPages(const PinnedPages&) = delete;
  PinnedPages& operator=(const PinnedPages&) = delete;
  virtual ~PinnedPages() = default;

  /// Whether all are still at their address, with the protection that they were registered with.
  [[nodiscard]] bool in_place() const { return in_place_.load(std::memory_order_relaxed); }

  /// The first bytes of a range, given by the addresses that it was registered with.
  virtual Extent extent_at(std::uint64_t address, std::uint64_t length) = 0;
  /// The first, if there has been one.
  virtual PageLoss loss() = 0;

 protected:
  std::atomic<bool> in_place_ = true;
};

class PageKeeper {
 public:
  /// Null outside `verbsim exec`.
  static inline PageKeeper* active = nullptr;

  virtual std::shared_ptr<PinnedPages> pin(std::uint64_t address, std::uint64_t length) = 0;

  /// Ignores page protection. What is not mapped reads as zeros, and is not written.
  virtual void copy_restricted(std::span<std::byte> to, const std::byte* from) = 0;
  /// A copy has faulted, so these addresses have changed in a way that nothing reported.
  virtual void note_fault(std::span<const std::byte> bytes) = 0;

 protected:
  PageKeeper() = default;
  ~PageKeeper() = default;
};

/// Null outside `verbsim exec`.
inline std::shared_ptr<PinnedPages> pin_pages(const void* address, std::uint64_t length) {
  if (PageKeeper::active == nullptr) return nullptr;
  return PageKeeper::active->pin(reinterpret_cast<std::uintptr_t>(address), length);
}

}  // namespace verbsim::detail
