#pragma once

#include <fmt/format.h>
#include <cerrno>
#include <cstdlib>
#include <type_traits>
#include <verbsim/device/objects.hpp>
#include <verbsim/profile/detail/admission.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

// The kernel sees only an object's `handle`, and looks it up in the context that the call came to.
namespace verbsim::detail::sim {

/// Passes on a new object, or null.
template <class Native>
Native* with_handle(Native* object) {
  if (object != nullptr) object->handle = context_of(object->context).handles.add(object);
  return object;
}

/// A handle that names another object is refused, though the kernel would act on that object if it
/// were of the same type. Null is for the caller to judge.
template <class Native>
Refusal check_handle(ibv_context* context, const Native* object) {
  if (object == nullptr) return {};
  const void* own = object;
  if constexpr (std::is_same_v<Native, ibv_pd>) own = &root_of(*static_cast<const Pd*>(object));
  const void* named = context_of(context).handles.find(object->handle);
  if (named == own) return {};
  const char* why =
      object->context != context ? "an object is of another context, and its handle" : "the handle";
  return {named == nullptr ? ENOENT : EINVAL,
          fmt::format("{} {:#x} names {} here", why, object->handle,
                      named == nullptr ? "nothing" : "another object")};
}

/// The first refusal.
template <class... Natives>
Refusal check_handles(ibv_context* context, const Natives*... objects) {
  Refusal no;
  static_cast<void>(((no = check_handle(context, objects)) || ...));
  return no;
}

/// Whether a send would reach the kernel under a handle that is not the QP's.
inline bool misses_doorbell(const Profile& profile, const ibv_qp& qp) {
  return lacks_kernel_bypass(profile) && context_of(qp.context).handles.find(qp.handle) != &qp;
}

/// When an adapter fails, the kernel destroys its objects and refuses all calls. libibverbs hides
/// that from destroy calls only if it is told to.
inline Refusal check_associated(const Profile& profile, ibv_context* context) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): libibverbs reads it so too.
  const auto is_hidden = [] { return std::getenv("RDMAV_ALLOW_DISASSOC_DESTROY") != nullptr; };
  if (!context_of(context).failed || !is_mellanox(profile.layout) || is_hidden()) return {};
  return {EIO, "the adapter has failed, and RDMAV_ALLOW_DISASSOC_DESTROY is not set"};
}

}  // namespace verbsim::detail::sim
