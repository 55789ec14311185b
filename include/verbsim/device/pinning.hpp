#pragma once

#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <verbsim/device/memory.hpp>
#include <verbsim/profile/detail/admission.hpp>

// What the kernel checks as it registers memory and pins its pages.
namespace verbsim::detail::sim {

/// The advice fails on a page with the wrong protection, but also on kernels before 5.14.
inline bool surely_read_only(std::uint64_t address) {
  void* page = memory_at(address - address % page_size);
  return syscall(SYS_madvise, page, page_size, MADV_POPULATE_WRITE) != 0 && errno == EINVAL &&
         syscall(SYS_madvise, page, page_size, MADV_POPULATE_READ) == 0;
}

inline Refusal check_region(void* address, std::size_t length, std::uint64_t iova,
                            unsigned access) {
  const bool writable = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 && !writable) {
    return {EINVAL, "remote write and atomic access need IBV_ACCESS_LOCAL_WRITE"};
  }
  if ((access & IBV_ACCESS_ON_DEMAND) != 0)
    return {EOPNOTSUPP, "on-demand paging is not simulated"};
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  if (length == 0 || start + length < start) return {EINVAL, "the range is empty or wraps around"};
  if ((start - iova) % page_size != 0)
    return {EINVAL, "the address and the iova lie differently within a page"};
  // msync touches nothing with this flag, but fails where pinning would: on unmapped pages.
  if (syscall(SYS_msync, start - start % page_size, pages_touched(start, length), MS_ASYNC) != 0 &&
      errno == ENOMEM) {
    return {EFAULT, "part of the range is not mapped"};
  }
  if (writable && (surely_read_only(start) || surely_read_only(start + length - 1))) {
    return {EFAULT, "the range is read-only, and IBV_ACCESS_LOCAL_WRITE was asked for"};
  }
  return {};
}

}  // namespace verbsim::detail::sim
