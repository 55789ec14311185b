// The C library's calls that can change the memory under a region.
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/pages.hpp>

#include "c_api/interpose.hpp"
#include "preload/hooks.hpp"
#include "preload/loaded_object.hpp"
#include "preload/pages/heap.hpp"
#include "preload/pages/system_calls.hpp"

namespace {

using namespace verbsim;
using namespace verbsim::preload::pages;

/// Whether the program's allocator is glibc's. It is known from the first free().
constinit std::atomic<bool> glibc_allocates = false;

template <class Value>
std::uint64_t as_word(Value value) {
  if constexpr (std::is_pointer_v<Value>) {
    return reinterpret_cast<std::uintptr_t>(value);
  } else {
    return static_cast<std::uint64_t>(value);
  }
}

template <class Call>
auto watched(long number, const Arguments& arguments, const void* site, Call call) {
  Keeper* keeper = Change::keeper_for_call();
  if (keeper == nullptr) return call();
  const detail::CallSite from{site};
  // Other allocators release pages with madvise or brk, while they hold their locks.
  Change change{*keeper, name_of_change(number),
                glibc_allocates || (number != SYS_madvise && number != SYS_brk)};
  SystemCall effect{change, number, arguments};
  const auto result = call();
  effect.finish(static_cast<long>(as_word(result)));
  return result;
}

/// For a function that takes its system call's arguments.
template <class Function, class... Values>
[[gnu::always_inline]] inline auto pass_on(long number, Function real, Values... values) {
  return watched(number, {as_word(values)...}, __builtin_return_address(0),
                 [&] { return real(values...); });
}

template <class Call>
void* on_heap(const char* name, const void* site, void* block, std::size_t new_size, Call call) {
  Keeper* keeper = glibc_allocates && block != nullptr ? Change::keeper_for_call() : nullptr;
  if (keeper == nullptr) return call();
  const Chunk chunk{block};
  if (chunk.size() < HeapCall::smallest_chunk && !chunk.has_own_mapping() &&
      chunk.top_of_heap().empty())
    return call();
  const detail::CallSite from{site};
  Change change{*keeper, name, true};
  HeapCall effect{change, chunk, new_size};
  void* result = call();
  effect.finish(result);
  return result;
}

/// Code that has been written to is no longer a page of its file.
bool is_patched(const void* code) {
  constexpr unsigned present = 63;
  constexpr unsigned of_a_file = 61;
  const detail::File pages{
      static_cast<int>(syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC))};
  std::uint64_t entry = 0;
  syscall(SYS_pread64, pages.fd(), &entry, sizeof entry,
          reinterpret_cast<std::uintptr_t>(code) / page_bytes() * sizeof entry);
  return (entry >> present & 1U) != 0 && (entry >> of_a_file & 1U) == 0;
}

}  // namespace

VERBSIM_INTERPOSE(void*, mmap, void* address, std::size_t length, int protection, int flags, int fd,
                  off_t offset) {
  return pass_on(SYS_mmap, VERBSIM_NEXT(mmap), address, length, protection, flags, fd, offset);
}

VERBSIM_INTERPOSE(void*, mmap64, void* address, std::size_t length, int protection, int flags,
                  int fd, off64_t offset) {
  return pass_on(SYS_mmap, VERBSIM_NEXT(mmap64), address, length, protection, flags, fd, offset);
}

VERBSIM_INTERPOSE(int, munmap, void* address, std::size_t length) {
  return pass_on(SYS_munmap, VERBSIM_NEXT(munmap), address, length);
}

VERBSIM_INTERPOSE(void*, mremap, void* address, std::size_t length, std::size_t new_length,
                  int flags, void* new_address) {
  const auto real = c_api::variadic<void*, std::size_t, std::size_t, int>(VERBSIM_NEXT(mremap));
  return pass_on(SYS_mremap, real, address, length, new_length, flags, new_address);
}

VERBSIM_INTERPOSE(int, mprotect, void* address, std::size_t length, int protection) {
  return pass_on(SYS_mprotect, VERBSIM_NEXT(mprotect), address, length, protection);
}

VERBSIM_INTERPOSE(int, pkey_mprotect, void* address, std::size_t length, int protection, int key) {
  return pass_on(SYS_pkey_mprotect, VERBSIM_NEXT(pkey_mprotect), address, length, protection, key);
}

VERBSIM_INTERPOSE(int, madvise, void* address, std::size_t length, int advice) {
  return pass_on(SYS_madvise, VERBSIM_NEXT(madvise), address, length, advice);
}

VERBSIM_INTERPOSE(void*, shmat, int segment, const void* address, int flags) {
  return pass_on(SYS_shmat, VERBSIM_NEXT(shmat), segment, address, flags);
}

VERBSIM_INTERPOSE(int, shmdt, const void* address) {
  return pass_on(SYS_shmdt, VERBSIM_NEXT(shmdt), address);
}

VERBSIM_INTERPOSE(int, brk, void* end) { return pass_on(SYS_brk, VERBSIM_NEXT(brk), end); }

VERBSIM_INTERPOSE(void*, sbrk, std::intptr_t growth) {
  const auto real = VERBSIM_NEXT(sbrk);
  if (growth >= 0) return real(growth);
  return watched(SYS_brk, {as_word(real(0)) + as_word(growth)}, __builtin_return_address(0),
                 [&] { return real(growth); });
}

VERBSIM_INTERPOSE(int, ftruncate, int fd, off_t length) {
  return pass_on(SYS_ftruncate, VERBSIM_NEXT(ftruncate), fd, length);
}

VERBSIM_INTERPOSE(int, ftruncate64, int fd, off64_t length) {
  return pass_on(SYS_ftruncate, VERBSIM_NEXT(ftruncate64), fd, length);
}

VERBSIM_INTERPOSE(int, truncate, const char* path, off_t length) {
  return pass_on(SYS_truncate, VERBSIM_NEXT(truncate), path, length);
}

VERBSIM_INTERPOSE(int, truncate64, const char* path, off64_t length) {
  return pass_on(SYS_truncate, VERBSIM_NEXT(truncate64), path, length);
}

VERBSIM_INTERPOSE(int, fallocate, int fd, int mode, off_t offset, off_t length) {
  return pass_on(SYS_fallocate, VERBSIM_NEXT(fallocate), fd, mode, offset, length);
}

VERBSIM_INTERPOSE(int, fallocate64, int fd, int mode, off64_t offset, off64_t length) {
  return pass_on(SYS_fallocate, VERBSIM_NEXT(fallocate64), fd, mode, offset, length);
}

VERBSIM_INTERPOSE(void, free, void* block) {
  static constinit std::atomic<void (*)(void*)> found = nullptr;
  // Looking a symbol up may free memory, which is then leaked.
  static thread_local bool looking_up = false;
  if (block == nullptr) return;
  auto release = found.load(std::memory_order_relaxed);
  if (release == nullptr) {
    if (std::exchange(looking_up, true)) return;
    found = release = VERBSIM_NEXT(free);
    glibc_allocates =
        reinterpret_cast<void*>(release) ==
        preload::function_beside(reinterpret_cast<void*>(gnu_get_libc_version), "free");
    looking_up = false;
  }
  on_heap("free", __builtin_return_address(0), block, 0, [&]() -> void* {
    release(block);
    return nullptr;
  });
}

VERBSIM_INTERPOSE(void*, realloc, void* block, std::size_t size) {
  return on_heap("realloc", __builtin_return_address(0), block, size,
                 [&] { return VERBSIM_NEXT(realloc)(block, size); });
}

VERBSIM_INTERPOSE(int, malloc_trim, std::size_t kept) {
  Keeper* keeper = glibc_allocates ? Change::keeper_for_call() : nullptr;
  if (keeper == nullptr) return VERBSIM_NEXT(malloc_trim)(kept);
  const detail::CallSite site;
  Change change{*keeper, "malloc_trim", true};
  change.save_copy({0, UINT64_MAX}, true);
  const int result = VERBSIM_NEXT(malloc_trim)(kept);
  change.lose_released();
  return result;
}

VERBSIM_INTERPOSE(int, mallopt, int parameter, int value) {
  largest_untrimmed = 0;
  return VERBSIM_NEXT(mallopt)(parameter, value);
}

bool verbsim::preload::may_change_memory(long number) { return name_of_change(number) != nullptr; }

long verbsim::preload::change_memory(const SystemCallArguments& call, const void* site) {
  const auto& [first, second, third, fourth, fifth, sixth] = call.words;
  return watched(call.number,
                 {as_word(first), as_word(second), as_word(third), as_word(fourth), as_word(fifth),
                  as_word(sixth)},
                 site, [&] { return call.make(); });
}

/// Either definition may be the one that a patcher finds.
bool verbsim::preload::munmap_is_hooked() {
  return is_patched(reinterpret_cast<const void*>(own_munmap)) ||
         is_patched(reinterpret_cast<const void*>(VERBSIM_NEXT(munmap)));
}
