// Pages that go with no call of munmap or truncate: a thread's stack, a library's data, and a file
// that is opened with O_TRUNC.
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/stat.h>

#include <climits>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "c_api/interpose.hpp"
#include "preload/hooks.hpp"
#include "preload/pages/system_calls.hpp"

namespace verbsim::preload {
namespace {

using pages::Change;
using pages::Keeper;
using pages::Range;

/// Empty for a stack that the program has supplied, which has no guard and outlives its thread.
Range own_stack() {
  pthread_attr_t attributes;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return {};
  void* lowest = nullptr;
  std::size_t size = 0;
  std::size_t guard = 0;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_getguardsize(&attributes, &guard);
  pthread_attr_destroy(&attributes);
  return guard != 0 ? Range::around(reinterpret_cast<std::uintptr_t>(lowest), size) : Range{};
}

pthread_key_t stack_key();

/// It puts itself off, as the thread's other destructors may deregister regions.
void on_thread_exit(void* value) {
  static thread_local int rounds = 0;
  if (++rounds < PTHREAD_DESTRUCTOR_ITERATIONS - 1) {
    pthread_setspecific(stack_key(), value);
  } else if (Keeper* keeper = Change::keeper_for_call()) {
    Change change{*keeper, "pthread_exit", true};
    change.save_copy(own_stack());
    change.lose();
  }
}

pthread_key_t stack_key() {
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, on_thread_exit);
    return made;
  }();
  return key;
}

Range pages_of_library(void* handle) {
  link_map* library = nullptr;
  dl_find_object found{};
  if (dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library)) != 0 ||
      _dl_find_object(library->l_ld, &found) != 0)
    return {};
  const auto start = reinterpret_cast<std::uintptr_t>(found.dlfo_map_start);
  return Range::around(start, reinterpret_cast<std::uintptr_t>(found.dlfo_map_end) - start);
}

}  // namespace

void watch_own_stack() {
  // Registrations can be frequent, and telling the main thread takes two system calls.
  static thread_local bool asked = false;
  if (!std::exchange(asked, true) && gettid() != getpid())
    pthread_setspecific(stack_key(), &Keeper::current);
}

void before_opening(int folder, const char* path, bool truncates) {
  Keeper* keeper = truncates ? Change::keeper_for_call() : nullptr;
  struct stat status{};
  const int code = errno;
  if (keeper != nullptr && syscall(SYS_newfstatat, folder, path, &status, 0) == 0 &&
      S_ISREG(status.st_mode) && status.st_size != 0 &&
      syscall(SYS_faccessat, folder, path, W_OK) == 0) {
    Change change{*keeper, "open with O_TRUNC", true};
    pages::save_file(change, {status.st_dev, status.st_ino}, {0, UINT64_MAX});
    change.lose();
  }
  errno = code;
}

}  // namespace verbsim::preload

VERBSIM_INTERPOSE(int, dlclose, void* handle) {
  using namespace verbsim::preload;
  const auto close_library = [&] { return VERBSIM_NEXT(dlclose)(handle); };
  Keeper* keeper = Change::keeper_for_call();
  if (keeper == nullptr) return close_library();
  const verbsim::detail::CallSite site;
  const Range library = pages_of_library(handle);
  Change change{*keeper, "dlclose", true};
  change.save_copy(library);
  const int result = change.meanwhile(close_library);
  if (!verbsim::detail::is_mapped(library.start, library.size())) change.lose();
  return result;
}
