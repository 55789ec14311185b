// The program's own frames on the calling thread's stack. Nothing here allocates, as it also runs
// when the program has crashed.
#pragma once

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <array>
#include <charconv>
#include <climits>
#include <cstdint>
#include <span>

#include "exec/stack.hpp"

// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming): the linker's bounds of this library.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start;
extern "C" [[gnu::visibility("hidden")]] const char __etext;
// NOLINTEND(*-reserved-identifier, *-identifier-naming)

namespace verbsim::preload {

/// Fills `frames` with an address inside each call, and leaves the rest as it is.
inline void walk_stack(std::span<std::uintptr_t> frames) {
  const auto step = [](_Unwind_Context* context, void* state) {
    auto& room = *static_cast<std::span<std::uintptr_t>*>(state);
    int interrupted = 0;
    const std::uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    const bool ours = address >= reinterpret_cast<std::uintptr_t>(&__ehdr_start) &&
                      address < reinterpret_cast<std::uintptr_t>(&__etext);
    if (ours || address == 0) return _URC_NO_REASON;
    // A return address may already be on the next line.
    room.front() = interrupted != 0 ? address : address - 1;
    room = room.subspan(1);
    return room.empty() ? _URC_END_OF_STACK : _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &frames);
}

inline void store_stack(std::span<const std::uintptr_t> frames, exec::StoredStack& stack) {
  std::array<char, PATH_MAX> program{};
  if (readlink("/proc/self/exe", program.data(), program.size() - 1) < 0) return;
  stack.assign({});
  for (const std::uintptr_t address : frames) {
    Dl_info place{};
    link_map* module = nullptr;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    if (dladdr1(reinterpret_cast<void*>(address), &place, reinterpret_cast<void**>(&module),
                RTLD_DL_LINKMAP) == 0)
      continue;
    std::array<char, 24> offset{};
    std::to_chars(offset.begin(), offset.end(), address - module->l_addr);
    for (const char* part :
         {static_cast<const char*>(offset.data()), " ",
          place.dli_sname != nullptr ? place.dli_sname : "-", " ",
          static_cast<const char*>(*module->l_name != 0 ? module->l_name : program.data()), "\n"})
      stack.append(part);
  }
}

}  // namespace verbsim::preload
