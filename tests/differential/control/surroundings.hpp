#pragma once

#include <cerrno>
#include <string>
#include <verbsim/core/names.hpp>
#include <verbsim/core/units.hpp>

namespace differential {

/// What differs between the simulator and a real device.
struct Surroundings {
  std::string address;
  /// For messages that leave no trace to wait for.
  verbsim::Duration pause;
};

/// What a step gives if an object that it needs is missing.
inline constexpr const char* skipped = "-";

inline std::string outcome(int code) {
  return code == 0 ? "ok" : verbsim::detail::errno_name(code);
}

/// Of a call that sets errno.
inline std::string outcome_if(bool failed) { return outcome(failed ? errno : 0); }

}  // namespace differential
