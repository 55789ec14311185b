#pragma once

#include <cstddef>

namespace verbsim::detail {

/// ThreadSanitizer or valgrind, when one watches a program under `verbsim exec`. Neither sees a
/// real adapter at work, so neither may blame the program for the simulated one.
class DebuggingTools {
 public:
  /// Null unless a tool is watching.
  static inline DebuggingTools* active = nullptr;

  /// Between these, which nest, a race detector sees neither this thread's accesses nor its locks.
  virtual void hide() = 0;
  virtual void reveal() = 0;

  /// What a thread did before it posted is ordered before what follows a poll of that queue.
  virtual void release(const void* queue) = 0;
  virtual void acquire(const void* queue) = 0;

  /// For a value that verbsim has computed from bytes that the program need not have set.
  virtual void mark_defined(const void* bytes, std::size_t size) = 0;

 protected:
  DebuggingTools() = default;
  ~DebuggingTools() = default;
};

}  // namespace verbsim::detail
