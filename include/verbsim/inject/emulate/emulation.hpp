#pragma once

#include <cerrno>
#include <cstdint>
#include <functional>
#include <string_view>
#include <verbsim/core/names.hpp>
#include <verbsim/inject/detail/injection.hpp>
#include <verbsim/profile/built_in.hpp>

namespace verbsim::detail {

/// What one open device is, and what it emulates.
struct Profiles {
  const Profile* actual = nullptr;    // Null for a model with no profile.
  const Profile* emulated = nullptr;  // Null if it acts as itself.

  /// The one whose pinned bytes, timers and statuses faults should have.
  [[nodiscard]] const Profile& model() const {
    if (emulated != nullptr) return *emulated;
    return actual != nullptr ? *actual : default_profile;
  }
};

/// What the parts of one process's emulation share.
struct Emulation {
  Injection& injection;
  Caller caller;
  std::function<void()> on_request;

  /// A real device gives no reason. This leaves `code` in errno.
  void note_refusal(std::string_view call, int code, std::uint32_t qp = 0) const {
    caller.note(Traced::refusal, qp, call, errno_name(code) + ", from the device");
    errno = code;
  }
};

}  // namespace verbsim::detail
