#pragma once

namespace verbsim::detail {

/// The places in verbs calls at which verbsim::threads may let another thread run.
struct Preemption {
  /// Null unless the program links that library.
  static inline void (*hook)() = nullptr;
  /// Whether another thread waits on the descriptor. It is null likewise.
  static inline bool (*is_polled)(int fd) = nullptr;

  static void point() {
    if (hook != nullptr) [[unlikely]]
      hook();
  }
};

}  // namespace verbsim::detail
