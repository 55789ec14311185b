#pragma once

#include <cstdio>
#include <cstdlib>

namespace verbsim::detail {

/// Nothing can be thrown here: the call may come from C, and the testbed may be in use.
[[noreturn, gnu::cold, gnu::noinline]] inline void stop_foreign_thread() {
  std::fputs(
      "verbsim: a thread used a Testbed's object, and the testbed does not schedule that thread.\n"
      "Link verbsim::threads, and start the thread from an actor or after the Testbed is made.\n"
      "To leave threads to the kernel instead, run the program under `verbsim exec`.\n",
      stderr);
  std::abort();
}

}  // namespace verbsim::detail
