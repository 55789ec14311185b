#pragma once

#include <cstdint>

namespace verbsim::preload {

/// Whether this process has a simulated adapter or a checker, which must hear of memory that goes
/// away.
bool watches_memory();

void note_unmapped(std::uint64_t start, std::uint64_t end);

/// Whether another library has patched munmap, which is how registration caches hear of it.
bool munmap_is_hooked();

/// For the roster: this process waits for a client, or has had one.
void note_listening();
void note_visitor();

}  // namespace verbsim::preload
