// What it takes to be loaded into any program.
#include <string_view>
#include "c_api/interpose.hpp"

namespace {

/// A handle of this library finds its symbols, and then the real libraries' behind them.
[[gnu::noinline]] const char* library_for(const char* path) {
  std::string_view name = path != nullptr ? path : "";
  name.remove_prefix(name.rfind('/') + 1);
  Dl_info self{};
  const bool replaced = name.starts_with("libibverbs.so") || name.starts_with("librdmacm.so");
  return replaced && dladdr(reinterpret_cast<void*>(library_for), &self) != 0 ? self.dli_fname
                                                                              : path;
}

[[gnu::noinline]] void* real_dlopen();

}  // namespace

/// It must end in a tail call: the search path that dlopen uses is that of its caller.
VERBSIM_INTERPOSE(void*, dlopen, const char* path, int flags) {
  return reinterpret_cast<decltype(&own_dlopen)>(real_dlopen())(library_for(path), flags);
}

/// AddressSanitizer would refuse to start behind a preloaded library.
VERBSIM_INTERPOSE(const char*, __asan_default_options, ) { return "verify_asan_link_order=0"; }

namespace {

void* real_dlopen() { return reinterpret_cast<void*>(VERBSIM_NEXT(dlopen)); }

}  // namespace
