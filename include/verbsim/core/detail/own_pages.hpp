#pragma once

#include <utility>

namespace verbsim::detail {

/// Marks the registration of pages that stay mapped for as long as their region lives. The misuse
/// checker need not ask the kernel about them, and the simulator need not copy what it sends.
class OwnPages {
 public:
  OwnPages() { marked = true; }
  OwnPages(const OwnPages&) = delete;
  OwnPages& operator=(const OwnPages&) = delete;
  ~OwnPages() { marked = false; }

  static bool now() { return marked; }
  static void swap_with(bool& other) { std::swap(marked, other); }

 private:
  static inline thread_local bool marked = false;
};

}  // namespace verbsim::detail
