#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>
#include <verbsim/verbs/queue_pair.hpp>
#include <verbsim/verbs/region.hpp>

namespace verbsim {

/// What a window lets a peer reach. It must lie within its region.
struct Binding {
  std::size_t offset = 0;       ///< From the start of the region.
  std::size_t length = 0;       ///< 0 unbinds a type 1 window.
  Access access = Access::all;  ///< What the peer may do there.
  std::uint64_t id = 0;         ///< It comes back in the completion.
  bool signalled = true;        ///< Whether success gives a completion.
  bool fenced = false;          ///< Whether it waits for the reads and atomics before it.
};

/// Remote access that is given and taken back by work requests, with no system call. Type 1 serves
/// every QP of its PD, and is simply bound again. Type 2 serves the QP that bound it, and must
/// first be ended by Invalidate, or by the peer's SendInvalidate. One thread at a time may bind it.
template <int Type>
  requires(Type == 1 || Type == 2)
class MemoryWindow : public detail::Handle<ibv_mw> {
 public:
  /// It starts unbound. Throws Error, also if the adapter lacks this type.
  explicit MemoryWindow(const ProtectionDomain& pd) : Handle(pd) {
    ibv_mw* mw = backend().alloc_mw(pd.native(), static_cast<ibv_mw_type>(Type));
    if (mw == nullptr)
      throw context().failed("ibv_alloc_mw", errno).plain(fmt::format("a window of type {}", Type));
    own<&Backend::dealloc_mw>(mw, share(&pd), kept_);
  }

  /// Posts the bind, which gives the window a new key. From now on the window keeps the region
  /// alive, and if it is of type 2 the QP too, since adapters refuse to destroy them under it.
  template <detail::OneOf<Rc, Uc> Transport, Access Allowed>
    requires((static_cast<unsigned>(Allowed) & IBV_ACCESS_MW_BIND) != 0)
  Posted bind(const QueuePair<Transport>& qp, const Region<Allowed>& region,
              const Binding& binding) {
    const std::uint64_t address =
        reinterpret_cast<std::uintptr_t>(region.native()->addr) + binding.offset;
    const unsigned access =
        static_cast<unsigned>(binding.access) & ~unsigned{IBV_ACCESS_LOCAL_WRITE};
    ibv_send_wr wr = detail::begin_request(binding, IBV_WR_BIND_MW, nullptr, 0);
    wr.bind_mw = {
        native(), ibv_inc_rkey(native()->rkey), {region.native(), address, binding.length, access}};
    ibv_mw_bind bind{wr.wr_id, wr.send_flags, wr.bind_mw.bind_info};
    if (const int code = Type == 1 ? ibv_bind_mw(qp.native(), native(), &bind)
                                   : detail::post_chain(qp.native(), &wr, 1).error)
      return {code, 0};
    if constexpr (Type == 2) {
      native()->rkey = wr.bind_mw.rkey;
      kept_->insert(share(&qp));
    }
    kept_->insert(share(&region));
    remote_ = {address, binding.length, native()->rkey};
    return {0, 1};
  }

  /// As of the latest bind. Send it to the peer on the same QP, or after the bind has completed.
  [[nodiscard]] RemoteSlice remote() const { return remote_; }

 private:
  struct Kept {
    void insert(const std::shared_ptr<void>& owner) {
      // NOLINTNEXTLINE(modernize-use-ranges): that would be compiled with the header.
      const auto place = std::lower_bound(sorted.begin(), sorted.end(), owner);
      if (place == sorted.end() || *place != owner) sorted.insert(place, owner);
    }

    std::vector<std::shared_ptr<void>> sorted;
  };

  std::shared_ptr<Kept> kept_ = std::make_shared<Kept>();
  RemoteSlice remote_;
};

}  // namespace verbsim
