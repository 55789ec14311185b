#pragma once

namespace verbsim::detail {

/// The places in verbs calls at which verbsim::threads may let another thread run.
struct Preemption {
  /// Null unless the program links that library.
  static inline void (*hook)() = nullptr;

  static void point() {
    if (hook != nullptr) [[unlikely]]
      hook();
  }
};

}  // namespace verbsim::detail
