#pragma once

#include <infiniband/verbs.h>
#include <sys/mman.h>

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <verbsim/core/detail/gpu_ranges.hpp>
#include <verbsim/core/detail/pages.hpp>
#include <verbsim/profile/detail/admission.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

// What the kernel checks as it registers memory and pins its pages.
namespace verbsim::detail::sim {

/// Refuses a range that the kernel could not bring in for the adapter.
inline Refusal fault_in(std::uint64_t start, std::uint64_t length, bool writable) {
  if (!is_mapped(start, length)) return {EFAULT, "part of the range is not mapped"};
  const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  if (surely_denies(start, 1, advice) || surely_denies(start + length - 1, 1, advice)) {
    return {EFAULT, writable ? "the range is read-only, and is to be written"
                             : "the range is not readable"};
  }
  return {};
}

inline Refusal check_access(const Profile& profile, unsigned access) {
  constexpr unsigned known = (2U * IBV_ACCESS_HUGETLB - 1) | IBV_ACCESS_OPTIONAL_RANGE;
  if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
      (access & IBV_ACCESS_LOCAL_WRITE) == 0) {
    return {EINVAL, "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE"};
  }
  if ((access & ~known) != 0)
    return {EINVAL, fmt::format("there is no access flag {:#x}", access & ~known)};
  if ((access & IBV_ACCESS_ON_DEMAND) != 0 && (profile.odp & IBV_ODP_SUPPORT) == 0)
    return {EINVAL, fmt::format("{} has no on-demand paging", profile.name)};
  if (const unsigned refused = access & refused_access(profile))
    return lacks(profile, fmt::format("access flag {:#x}", refused));
  return {};
}

inline Refusal check_region(const Profile& profile, void* address, std::size_t length,
                            std::uint64_t iova, unsigned access) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  if ((start - iova) % page_size != 0)
    return {EINVAL, "the address and the iova lie differently within a page"};
  if (auto no = check_access(profile, access)) return no;
  const bool on_demand = (access & IBV_ACCESS_ON_DEMAND) != 0;
  if (on_demand && start == 0 && length == SIZE_MAX) {
    if (iova == 0 && (profile.odp & IBV_ODP_SUPPORT_IMPLICIT) != 0) return {};
    return {EINVAL, fmt::format("{} cannot register the whole address space so", profile.name)};
  }
  // A region of no bytes passes if it touches a page, and so does not start at a boundary.
  const std::uint64_t pages = bytes_pinned_for(start, length) / page_size;
  if (pages == 0 || start + length < start || round_up(start + length, page_size) < start + length)
    return {EINVAL, "the range touches no page, or wraps around"};
  if (auto no = over_limit(profile, "bytes in a region", length, profile.max_region)) return no;
  if (!on_demand && profile.gpu_memory != GpuMemory::peer_memory &&
      GpuRanges::instance().overlap(start, length))
    return {EFAULT, "the range is GPU memory, and the host has no peer-memory module"};
  // A window may be given write access later.
  return on_demand ? Refusal{}
                   : fault_in(start, std::max<std::size_t>(length, 1),
                              (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0);
}

}  // namespace verbsim::detail::sim
