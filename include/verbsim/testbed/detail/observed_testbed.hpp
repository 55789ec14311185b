#pragma once

#include <utility>
#include <verbsim/testbed/testbed.hpp>

namespace verbsim::detail {

/// A testbed that shows verbsim's own tools what it does not show to tests.
class ObservedTestbed : public Testbed {
 public:
  /// `tap` may be null, and must outlive it.
  ObservedTestbed(TestbedOptions options, Tap* tap) : Testbed(std::move(options)) {
    book().trace->set_tap(tap);
  }

  /// Its own calls are not the test's, which has no way to handle their failure.
  [[nodiscard]] bool prepares_an_actor() const { return prepares_an_actor_; }

  using Testbed::book;
  using Testbed::end_own_process;
};

}  // namespace verbsim::detail
