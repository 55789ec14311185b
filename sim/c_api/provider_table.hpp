// libibverbs calls a device's provider through a private table in its context. A simulated device
// has no provider, so a function that verbsim does not stand in for would crash there.
#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <verbsim/core/detail/call_site.hpp>

#include "io/messages.hpp"

namespace verbsim::c_api {

/// The function of rdma-core that this thread is in, if it is known to be new to verbsim.
inline thread_local const char* unknown_function = nullptr;

/// Where the type of its result is not known, no value is sure to mean failure. The status is the
/// loader's for a missing function.
[[noreturn]] inline void stop_for_unknown_function(const std::string& function) {
  io::complain(fmt::format("{} must stop: it called {}, which this verbsim does not simulate",
                           program_invocation_short_name, function));
  std::_Exit(127);
}

inline verbs_ex_private* stand_in_provider_table() {
  static auto table = [] {
    // Several times the size of the real one.
    std::array<void (*)(), 1024> slots{};
    slots.fill([] {
      stop_for_unknown_function(unknown_function != nullptr
                                    ? unknown_function
                                    : "a function of libibverbs at " +
                                          detail::site_text(__builtin_return_address(0)));
    });
    return slots;
  }();
  return reinterpret_cast<verbs_ex_private*>(table.data());
}

}  // namespace verbsim::c_api
