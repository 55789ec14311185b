// What the files that interpose the C library offer to each other, and to the rest.
#pragma once

#include <array>

namespace verbsim::preload {

/// A call of syscall().
struct SystemCallArguments {
  long number;
  std::array<long, 6> words;

  [[nodiscard]] long make() const;
};

bool may_change_memory(long number);
long change_memory(const SystemCallArguments& call, const void* site);

/// Regions on the calling thread's stack will keep their pages when it ends.
void watch_own_stack();
void before_opening(int folder, const char* path, bool truncates);

bool may_close_descriptors(long number);
long close_descriptors(const SystemCallArguments& call);

/// Whether another library has patched munmap, which is how registration caches hear of it.
bool munmap_is_hooked();

/// From now on, a fault in `dma_copy` does not reach the program.
void catch_dma_faults();

/// Calls `action` while no other thread is inside the adapter.
void while_adapter_waits(void (*action)(int), int argument);

}  // namespace verbsim::preload
