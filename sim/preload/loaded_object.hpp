// Reads the dynamic section of a loaded program or library, without the loader's help.
#pragma once

#include <link.h>

#include <cstdint>
#include <functional>

namespace verbsim::preload {

/// The function of that name that the object holding `inside` defines, or null. It calls nothing
/// that a sanitizer intercepts, so a sanitizer may call it before it has started.
void* function_beside(const void* inside, const char* name);

/// A place where the loader puts the address of another object's function.
struct Import {
  void** slot;
  const char* name;
  const char* version;  // Null if the reference has none.
  bool read_only;       // Under RELRO.
};

void each_import(const dl_phdr_info& object, const std::function<void(const Import&)>& visit);

}  // namespace verbsim::preload
