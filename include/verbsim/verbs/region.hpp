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
#include <verbsim/core/detail/own_pages.hpp>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/protection_domain.hpp>
#include <verbsim/verbs/slice.hpp>

namespace verbsim {

/// What may be done to a region's memory. Join them with `|`. Local reads are always allowed.
enum class Access : unsigned {  // NOLINT(performance-enum-size): as wide as the flags of verbs.
  none = 0,                     ///< Local reads only.
  /// Receives, reads and atomics may put their results there.
  local_write = IBV_ACCESS_LOCAL_WRITE,
  remote_read = IBV_ACCESS_REMOTE_READ,  ///< A peer may read it.
  // Verbs refuses these two without local write, so they include it.
  remote_write = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE,
  remote_atomic =
      IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE,  ///< A peer may use atomics on it.
  all = remote_read | remote_write | remote_atomic,       ///< Every local and remote access.
  windows = IBV_ACCESS_MW_BIND,                           ///< A MemoryWindow may be bound to it.
  /// Its pages are not pinned, and do not count against RLIMIT_MEMLOCK.
  on_demand = IBV_ACCESS_ON_DEMAND,
  /// The adapter may write its bytes in any order, so only a completion says that they are there.
  /// An adapter that lacks this ignores it.
  relaxed_ordering = IBV_ACCESS_RELAXED_ORDERING,
};

/// Both sets of permissions.
constexpr Access operator|(Access left, Access right) {
  return static_cast<Access>(static_cast<unsigned>(left) | static_cast<unsigned>(right));
}

namespace detail {
struct RegionParents {
  std::shared_ptr<void> pd;
  std::shared_ptr<void> pages;
};
}  // namespace detail

/// Registered memory. Its permissions are in its type, and decide which slices it gives. Any
/// threads may call its const methods at once. The constructors and `reregister` throw Error.
template <Access Allowed = Access::local_write>
class Region : public detail::Handle<ibv_mr> {
  static constexpr auto flags = static_cast<unsigned>(Allowed);
  static constexpr bool writable = (flags & IBV_ACCESS_LOCAL_WRITE) != 0;
  static constexpr bool shared =
      (flags & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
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
    const detail::OwnPages own_pages;
    enrol(pd, pages, size, std::shared_ptr<void>(pages, [size](void* old) { munmap(old, size); }));
  }

  /// Registers the caller's memory, which must outlive the region.
  Region(const ProtectionDomain& pd, std::span<Byte> memory) : Handle(pd) {
    // Without local write, the adapter only reads it.
    enrol(pd, const_cast<std::byte*>(memory.data()), memory.size(),
          nullptr);  // NOLINT(*-const-cast)
  }

  /// In bytes.
  [[nodiscard]] std::size_t size() const { return native()->length; }
  /// Its memory, for the program to read and write.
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
  /// All of it. Throws std::out_of_range if that is over 4 GiB.
  [[nodiscard]] BasicSlice<Byte> slice() const& { return slice(0, size()); }

  /// What a peer needs to reach it. Only a region with remote access has this.
  [[nodiscard]] RemoteSlice remote() const&
    requires shared
  {
    return {address(), size(), native()->rkey};
  }

  // Re-registration may change the keys, so take slices anew. After a failure, destroy the region.

  /// Moves it to other memory of the caller's.
  void reregister(std::span<Byte> memory) {
    change(IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, const_cast<std::byte*>(memory.data()),
           memory.size(), 0);  // NOLINT(*-const-cast)
    kept_->pages.reset();
  }
  /// Moves it to another PD.
  void reregister(const ProtectionDomain& pd) {
    change(IBV_REREG_MR_CHANGE_PD, pd.native(), nullptr, 0, 0);
    kept_->pd = share(&pd);
  }
  /// Memory that was registered as constant cannot become writable.
  template <Access Other>
    requires(writable || (static_cast<unsigned>(Other) & IBV_ACCESS_LOCAL_WRITE) == 0)
  [[nodiscard]] Region<Other> reregister() && {
    change(IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, static_cast<int>(Other));
    return Region<Other>{std::move(*this)};
  }

  /// Brings pages in ahead of the requests that would fault on them.
  void prefetch(std::size_t offset, std::size_t length) const
    requires((flags & IBV_ACCESS_ON_DEMAND) != 0)
  {
    ibv_sge range = slice(offset, length).native();
    const auto advice =
        writable ? IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE : IBV_ADVISE_MR_ADVICE_PREFETCH;
    if (const int code =
            backend().advise_mr(native()->pd, advice, IBV_ADVISE_MR_FLAG_FLUSH, &range, 1))
      throw context().failed("ibv_advise_mr", code).plain();
  }

  // A temporary region would be deregistered before any request could use these.
  void bytes() const&& = delete;
  void slice() const&& = delete;
  void slice(std::size_t, std::size_t) const&& = delete;
  void remote() const&& = delete;

 private:
  template <Access>
  friend class Region;

  template <Access Other>
  explicit Region(Region<Other>&& other)
      : Handle(static_cast<Handle&&>(other)), kept_(std::move(other.kept_)) {}

  void change(int what, ibv_pd* pd, void* start, std::size_t size, int access) {
    if (backend().rereg_mr(native(), what, pd, start, size, access) == 0) return;
    auto report = context().failed("ibv_rereg_mr", errno);
    throw size != 0 ? report.region(start, size) : report.plain();
  }

  [[nodiscard]] std::uint64_t address() const {
    return reinterpret_cast<std::uintptr_t>(native()->addr);
  }

  void enrol(const ProtectionDomain& pd, void* start, std::size_t size,
             std::shared_ptr<void> owner) {
    ibv_mr* mr =
        backend().reg_mr(pd.native(), start, size, reinterpret_cast<std::uintptr_t>(start), flags);
    if (mr == nullptr) throw context().failed("ibv_reg_mr", errno).region(start, size);
    *kept_ = {share(&pd), std::move(owner)};
    own<&Backend::dereg_mr>(mr, kept_);
  }

  std::shared_ptr<detail::RegionParents> kept_ = std::make_shared<detail::RegionParents>();
};

}  // namespace verbsim
