#pragma once

#include <utility>
#include <verbsim/inject/detail/injection.hpp>
#include <verbsim/testbed/testbed.hpp>

namespace verbsim::detail {

/// A testbed that shows verbsim's own tools what it does not show to tests.
class ObservedTestbed : public Testbed {
 public:
  /// `tap` may be null, and must outlive it.
  ObservedTestbed(TestbedOptions options, Tap* tap) : Testbed(std::move(options)) {
    injection().trace->set_tap(tap);
  }

  using Testbed::end_own_process;
  using Testbed::injection;
};

}  // namespace verbsim::detail
