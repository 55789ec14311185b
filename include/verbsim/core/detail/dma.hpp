#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstring>
#include <span>
#include <verbsim/core/detail/pinned_pages.hpp>

// How the adapter touches a program's memory. Under `verbsim exec` it survives a fault there.
namespace verbsim::detail {

/// The preload library's handler of SIGSEGV and SIGBUS throws this while `dma_in_progress` is set.
/// sigsetjmp would do too, but its stores add a tenth to a message's latency.
struct DmaFault {};
inline thread_local bool dma_in_progress = false;

/// False if `access` faulted. It must own nothing, as it has no cleanups for a fault.
template <class Access, class... Arguments>
bool attempt_dma(Access access, Arguments... arguments) {
  // The compiler must not see that the call never throws.
  static void (*const volatile opaque)(Access, Arguments...) = [](Access call, Arguments... all) {
    call(all...);
  };
  dma_in_progress = true;
  try {
    opaque(access, arguments...);
  } catch (const DmaFault&) {
    return false;
  }
  dma_in_progress = false;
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

/// Into or out of registered memory. The last bytes land last.
inline void dma_copy(std::span<std::byte> to, const std::byte* from) {
  if (PageKeeper::active == nullptr) {
    copy_in_order(to, from);
  } else if (!to.empty() && !attempt_dma([](auto... both) { copy_in_order(both...); }, to, from)) {
    copy_after_fault(to, from);
  }
}

/// Out of registered memory, into a buffer that nobody reads meanwhile.
inline void dma_read(std::span<std::byte> to, const std::byte* from) {
  const auto copy = [](auto... all) { std::memcpy(all...); };
  if (!to.empty() && !attempt_dma(copy, to.data(), from, to.size())) copy_after_fault(to, from);
}

}  // namespace verbsim::detail
