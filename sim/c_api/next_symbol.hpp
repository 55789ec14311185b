#pragma once

#include <dlfcn.h>
#include <atomic>
#include <cerrno>
#include <string_view>

namespace verbsim::c_api {

/// The definition that `Self`, which is called `name`, stands in front of.
template <auto Self>
auto next(const char* name) {
  static constinit std::atomic<void*> found = nullptr;
  void* symbol = found.load(std::memory_order_relaxed);
  if (symbol == nullptr) {
    const int code = errno;
    // Before glibc 2.36, dlsym would find the oldest of a verb's versions.
    if (std::string_view{name}.starts_with("ibv_")) symbol = dlvsym(RTLD_NEXT, name, "IBVERBS_1.1");
    if (symbol == nullptr) symbol = dlsym(RTLD_NEXT, name);
    found.store(symbol, std::memory_order_relaxed);
    errno = code;
  }
  return reinterpret_cast<decltype(Self)>(symbol);
}

}  // namespace verbsim::c_api
