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

/// The advice fails on a page with the wrong protection, but on any page before Linux 5.14.
inline bool surely_denies(std::uint64_t address, int advice) {
  const auto advise = [advice](std::uint64_t at) {
    return syscall(SYS_madvise, at - at % page_size, page_size, advice) == 0;
  };
  return !advise(address) && errno == EINVAL && advise(reinterpret_cast<std::uintptr_t>(&advice));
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
  const int advice = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  if (surely_denies(start, advice) || surely_denies(start + length - 1, advice)) {
    return {EFAULT, writable ? "the range is read-only, and IBV_ACCESS_LOCAL_WRITE was asked for"
                             : "the range is not readable"};
  }
  return {};
}

}  // namespace verbsim::detail::sim
