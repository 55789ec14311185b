#pragma once

namespace verbsim::detail {

/// Marks the posts and polls by which a front end serves a program's own rings. The program made no
/// such call, so no rule may refuse it.
class RingAccess {
 public:
  RingAccess() { ++depth; }
  RingAccess(const RingAccess&) = delete;
  RingAccess& operator=(const RingAccess&) = delete;
  ~RingAccess() { --depth; }

  static bool now() { return depth > 0; }

 private:
  static inline thread_local int depth = 0;
};

}  // namespace verbsim::detail
