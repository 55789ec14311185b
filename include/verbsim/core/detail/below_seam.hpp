#pragma once

namespace verbsim::detail {

/// Marks a call that is meant for the real library. Where verbsim defines the `ibv_*` and `rdma_*`
/// symbols itself, they pass such a call on, and with it all that the library calls in turn.
/// Nor does verbsim::threads schedule the locks and waits of such a call.
class BelowSeam {
 public:
  BelowSeam() { ++depth; }
  BelowSeam(const BelowSeam&) = delete;
  BelowSeam& operator=(const BelowSeam&) = delete;
  ~BelowSeam() { --depth; }

  static bool now() { return depth > 0; }

 private:
  static inline thread_local int depth = 0;
};

template <class Function, class... Arguments>
auto call_library(Function function, Arguments... arguments) {
  const BelowSeam below;
  return function(arguments...);
}

}  // namespace verbsim::detail
