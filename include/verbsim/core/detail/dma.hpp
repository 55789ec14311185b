#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <csetjmp>
#include <cstddef>
#include <cstring>
#include <span>
#include <verbsim/core/detail/pinned_pages.hpp>

// How the adapter touches a program's memory. Under `verbsim exec` that never crashes.
namespace verbsim::detail {

/// Where the preload library's handler of SIGSEGV and SIGBUS resumes an access that has faulted.
inline thread_local sigjmp_buf* dma_in_progress = nullptr;

/// False if `access` faulted. It must own nothing, as it may be left by a jump.
template <class Access>
[[gnu::noinline]] bool attempt_dma(Access access) {
  sigjmp_buf resume;
  if (sigsetjmp(resume, 0) != 0) return false;
  dma_in_progress = &resume;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  access();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  dma_in_progress = nullptr;
  return true;
}

/// Programs spin on a message's last bytes and then read the rest, and memcpy keeps no order.
inline void copy_in_order(std::span<std::byte> to, const std::byte* from) {
  std::array<std::byte, 8> tail{};
  if (to.size() < tail.size()) {
    std::copy_n(from, to.size(), to.data());
    return;
  }
  // A lent payload may overlap its target.
  const std::size_t body = to.size() - tail.size();
  std::memcpy(tail.data(), from + body, tail.size());
  std::memmove(to.data(), from, body);
  std::atomic_thread_fence(std::memory_order_release);
  std::memcpy(to.data() + body, tail.data(), tail.size());
}

[[gnu::noinline, gnu::cold]] inline void copy_after_fault(std::span<std::byte> to,
                                                          const std::byte* from) {
  PageKeeper::active->note_fault(to);
  PageKeeper::active->note_fault({from, to.size()});
  PageKeeper::active->copy_restricted(to, from);
}

/// For a copy to or from registered memory.
inline void dma_copy(std::span<std::byte> to, const std::byte* from) {
  if (PageKeeper::active == nullptr) {
    copy_in_order(to, from);
  } else if (!to.empty() && !attempt_dma([to, from] { copy_in_order(to, from); })) {
    copy_after_fault(to, from);
  }
}

}  // namespace verbsim::detail
