// Decides whether a C call is verbsim's to serve, or the real library's.
#pragma once

#include <fcntl.h>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/below_seam.hpp>
#include <verbsim/core/detail/c_process.hpp>
#include <verbsim/core/detail/context_table.hpp>
#include <verbsim/device/identity.hpp>

#include <cerrno>
#include <string_view>
#include <type_traits>
#include <verbsim/core/detail/call_hooks.hpp>
#include <verbsim/core/detail/call_site.hpp>
#include "c_api/next_symbol.hpp"

namespace verbsim::c_api {

/// Defined by the preload library and by verbsim::c_verbs. Null leaves calls to the real libraries.
detail::CProcess* find_process();

inline detail::CProcess* current_process() {
  return detail::BelowSeam::now() ? nullptr : find_process();
}

template <class Object>
ibv_context* context_of(Object* object) {
  if constexpr (std::is_same_v<Object, ibv_context>) {
    return object;
  } else {
    return object->context;
  }
}

/// Null for an object that did not come from verbsim.
template <class Object>
Backend* backend_of(Object* object) {
  if (detail::BelowSeam::now()) return nullptr;
  return detail::ContextTable<Backend*>::find(context_of(object));
}

template <class Object>
bool is_simulated(Object* object) {
  return backend_of(object) != nullptr && detail::sim::is_simulated(context_of(object)->device);
}

/// For calls that return an errno value. The real ones leave it in errno too.
inline int as_code(int code) {
  if (code != 0) errno = code;
  return code;
}

/// For calls that return -1.
inline int as_minus_one(int code) { return as_code(code) != 0 ? -1 : 0; }

/// Null where no injector stands behind the calls.
inline detail::CallHooks* call_hooks() {
  const detail::CProcess* process = current_process();
  if (process == nullptr ||
      (process->needs_rules_early && process->needs_rules_early() && process->before_open() != 0))
    return nullptr;
  return process->backend->call_hooks();
}

/// For a call that does not pass through Backend: whether a rule refuses it. That sets errno.
inline bool refused(std::string_view call) {
  detail::CallHooks* points = call_hooks();
  for (const std::string_view form : {"_ex", "_ece"}) {
    if (call.ends_with(form)) call.remove_suffix(form.size());
  }
  return points != nullptr && as_code(points->refusal(call)) != 0;
}

/// Gives the reason, and returns EOPNOTSUPP with errno set.
inline int unsupported(std::string_view call) {
  if (const detail::CProcess* process = current_process()) {
    process->note_refusal(call, detail::not_simulated);
  }
  return as_code(EOPNOTSUPP);
}

inline bool is_blocking(int fd) { return (fcntl(fd, F_GETFL) & O_NONBLOCK) == 0; }

/// Repeats `take` as a read of `fd` would. `wait` returns false if a signal ended it.
template <class Take, class Wait>
int read_event(Backend& backend, int fd, Take take, Wait wait) {
  int code = take();
  if (code == EAGAIN && !is_blocking(fd)) {
    // In virtual time, nothing else would happen while the program retries.
    backend.yield();
    return take();
  }
  while (code == EAGAIN) code = wait() ? take() : EINTR;
  return code;
}

}  // namespace verbsim::c_api
