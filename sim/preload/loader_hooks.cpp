// What it takes to be loaded into any program. Sanitizers call dlsym before they have started, so
// this file is never instrumented.
#include <dlfcn.h>

#include "c_api/interpose.hpp"
#include "preload/loaded_object.hpp"
#include "preload/unknown_functions.hpp"

namespace {

using namespace verbsim;

template <class Function>
Function* loaders_own(Function*& cached, const char* name) {
  Function* found = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (found != nullptr) return found;
  found = reinterpret_cast<Function*>(
      preload::function_beside(reinterpret_cast<const void*>(dlmopen), name));
  __atomic_store_n(&cached, found, __ATOMIC_RELAXED);
  return found;
}

void* (*real_dlsym)(void*, const char*) = nullptr;
void* (*real_dlvsym)(void*, const char*, const char*) = nullptr;

/// A search of a handle leaves preloaded libraries out, so it would find rdma-core's own function.
[[gnu::noinline]] void* search_handle(void* handle, const char* name, const char* version) {
  const bool for_the_program = !detail::BelowSeam::now();
  // The program may be about to call into a plugin that it has just loaded.
  if (for_the_program) preload::guard_new_libraries();
  void* stand_in = for_the_program ? preload::stand_in_for(name, version) : nullptr;
  // Last, so that dlerror speaks of this search.
  void* found = version != nullptr ? loaders_own(real_dlvsym, "dlvsym")(handle, name, version)
                                   : loaders_own(real_dlsym, "dlsym")(handle, name);
  return stand_in != nullptr && preload::is_in_rdma_core(found) ? stand_in : found;
}

}  // namespace

/// The special handles need a tail call, as what they search depends on the caller.
VERBSIM_INTERPOSE(void*, dlsym, void* handle, const char* name) {
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT) return search_handle(handle, name, nullptr);
  return loaders_own(real_dlsym, "dlsym")(handle, name);
}

VERBSIM_INTERPOSE(void*, dlvsym, void* handle, const char* name, const char* version) {
  if (handle != RTLD_NEXT && handle != RTLD_DEFAULT) return search_handle(handle, name, version);
  return loaders_own(real_dlvsym, "dlvsym")(handle, name, version);
}

/// AddressSanitizer would refuse to start behind a preloaded library.
VERBSIM_INTERPOSE(const char*, __asan_default_options, ) { return "verify_asan_link_order=0"; }
