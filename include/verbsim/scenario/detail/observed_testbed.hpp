#pragma once

#include <utility>
#include <verbsim/scenario/testbed.hpp>

namespace verbsim::detail {

/// A testbed that shows verbsim's own tools what it does not show to tests.
class ObservedTestbed : public Testbed {
 public:
  /// `tap` may be null, and must outlive it.
  ObservedTestbed(TestbedOptions options, Tap* tap) : Testbed(std::move(options)) {
    book().trace->set_tap(tap);
  }

  using Testbed::book;
  using Testbed::end_own_process;
};

}  // namespace verbsim::detail
