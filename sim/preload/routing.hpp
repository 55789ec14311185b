#pragma once

#include <cstdint>

namespace verbsim::preload {

/// Whether this process has a simulated adapter or a checker, which must hear of memory that goes
/// away.
bool watches_memory();

void note_unmapped(std::uint64_t start, std::uint64_t end);

/// Whether another library has patched munmap, which is how registration caches hear of it.
bool munmap_is_hooked();

}  // namespace verbsim::preload
