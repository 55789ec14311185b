#pragma once

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/protection_domain.hpp>
#include <verbsim/verbs/slice.hpp>

namespace verbsim {

enum class Access : unsigned {  // NOLINT(performance-enum-size): as wide as the flags of verbs.
  none = 0,
  local_write = IBV_ACCESS_LOCAL_WRITE,
  remote_read = IBV_ACCESS_REMOTE_READ,
  // Verbs refuses these two without local write, so they include it.
  remote_write = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE,
  remote_atomic = IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE,
  all = remote_read | remote_write | remote_atomic,
};

constexpr Access operator|(Access left, Access right) {
  return static_cast<Access>(static_cast<unsigned>(left) | static_cast<unsigned>(right));
}

/// Registered memory. Its permissions are in its type, and decide which slices it gives.
template <Access Allowed = Access::local_write>
class Region : public detail::Handle<ibv_mr> {
  static constexpr auto flags = static_cast<unsigned>(Allowed);
  static constexpr bool writable = (flags & IBV_ACCESS_LOCAL_WRITE) != 0;
  static constexpr bool shared = (flags & ~unsigned{IBV_ACCESS_LOCAL_WRITE}) != 0;
  using Byte = std::conditional_t<writable, std::byte, const std::byte>;

 public:
  /// Allocates `size` zeroed bytes on a page boundary, and owns them.
  Region(const ProtectionDomain& pd, std::size_t size)
    requires writable
      : Handle(pd) {
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
      throw context().failed("mmap", errno).plain("a region of " + detail::size_text(size));
    }
    enrol(pd, pages, size, std::shared_ptr<void>(pages, [size](void* old) { munmap(old, size); }));
  }

  /// Registers the caller's memory, which must outlive the region.
  Region(const ProtectionDomain& pd, std::span<Byte> memory) : Handle(pd) {
    // Without local write, the adapter only reads it.
    enrol(pd, const_cast<std::byte*>(memory.data()), memory.size(),
          nullptr);  // NOLINT(*-const-cast)
  }

  [[nodiscard]] std::size_t size() const { return native()->length; }
  [[nodiscard]] std::span<Byte> bytes() const& {
    return {static_cast<Byte*>(native()->addr), size()};
  }

  /// Throws std::out_of_range, also past the 4 GiB that one SGE can describe.
  [[nodiscard]] BasicSlice<Byte> slice(std::size_t offset, std::size_t length) const& {
    detail::check_bounds(offset, length, size());
    detail::check_bounds(0, length, std::numeric_limits<std::uint32_t>::max());
    return BasicSlice<Byte>{
        {address() + offset, static_cast<std::uint32_t>(length), native()->lkey}};
  }
  [[nodiscard]] BasicSlice<Byte> slice() const& { return slice(0, size()); }

  [[nodiscard]] RemoteSlice remote() const&
    requires shared
  {
    return {address(), size(), native()->rkey};
  }

  // A temporary region would be deregistered before any request could use these.
  void bytes() const&& = delete;
  void slice() const&& = delete;
  void slice(std::size_t, std::size_t) const&& = delete;
  void remote() const&& = delete;

 private:
  [[nodiscard]] std::uint64_t address() const {
    return reinterpret_cast<std::uintptr_t>(native()->addr);
  }

  void enrol(const ProtectionDomain& pd, void* start, std::size_t size,
             std::shared_ptr<void> owner) {
    ibv_mr* mr =
        backend().reg_mr(pd.native(), start, size, reinterpret_cast<std::uintptr_t>(start), flags);
    if (mr == nullptr) throw context().failed("ibv_reg_mr", errno).region(start, size);
    own(mr, &Backend::dereg_mr, share(&pd), std::move(owner));
  }
};

}  // namespace verbsim
