#pragma once

// GPU memory. The profile's `gpu_memory` decides what the simulated adapter takes.

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <stdexcept>
#include <verbsim/core/detail/gpu_ranges.hpp>
#include <verbsim/verbs/region.hpp>

namespace verbsim {

/// Part of a dma-buf, for which the simulator takes any descriptor that can be mapped.
template <Access Allowed = Access::local_write>
class DmabufRegion : public detail::Handle<ibv_mr> {
  static constexpr auto flags = static_cast<unsigned>(Allowed);
  using Byte =
      std::conditional_t<(flags & IBV_ACCESS_LOCAL_WRITE) != 0, std::byte, const std::byte>;

 public:
  /// Requests name its first byte by `iova`, which is by default the offset. The descriptor may be
  /// closed at once.
  DmabufRegion(const ProtectionDomain& pd, int fd, std::uint64_t offset, std::size_t size,
               std::optional<std::uint64_t> iova = {})
      : Handle(pd), iova_(iova.value_or(offset)) {
    ibv_mr* mr = backend().reg_dmabuf_mr(pd.native(), offset, size, iova_, fd, flags);
    if (mr == nullptr)
      throw context().failed("ibv_reg_dmabuf_mr", errno).plain(detail::size_text(size));
    own<&Backend::dereg_mr>(mr, share(&pd));
  }

  /// In bytes.
  [[nodiscard]] std::size_t size() const { return native()->length; }

  /// It is for requests, and its `bytes` are not the program's to read. Throws std::out_of_range.
  [[nodiscard]] BasicSlice<Byte> slice(std::size_t offset, std::size_t length) const& {
    detail::check_bounds(offset, length, size());
    detail::check_bounds(0, length, std::numeric_limits<std::uint32_t>::max());
    return BasicSlice<Byte>{{iova_ + offset, static_cast<std::uint32_t>(length), native()->lkey}};
  }

  /// What a peer needs to reach it. Only a region with remote access has this.
  [[nodiscard]] RemoteSlice remote() const&
    requires((flags & ~unsigned{IBV_ACCESS_LOCAL_WRITE} & static_cast<unsigned>(Access::all)) != 0)
  {
    return {iova_, size(), native()->rkey};
  }

  void slice(std::size_t, std::size_t) const&& = delete;
  void remote() const&& = delete;

 private:
  std::uint64_t iova_;
};

/// While this lives, a simulator in this process takes the range for GPU memory. Under
/// `verbsim exec`, call verbsim_ctl_mark_gpu_memory instead.
class GpuRange {
 public:
  /// Throws std::invalid_argument.
  explicit GpuRange(std::span<const std::byte> memory)
      : start_(reinterpret_cast<std::uintptr_t>(memory.data())) {
    if (!detail::GpuRanges::instance().mark(start_, memory.size()))
      throw std::invalid_argument(detail::bad_gpu_range);
  }
  GpuRange(const GpuRange&) = delete;
  GpuRange& operator=(const GpuRange&) = delete;
  /// The range is ordinary memory again.
  ~GpuRange() { detail::GpuRanges::instance().unmark(start_); }

 private:
  std::uint64_t start_;
};

}  // namespace verbsim
