#pragma once

#include <fmt/format.h>

#include <cstdlib>
#include <string>
#include <string_view>
#include <verbsim/core/detail/parse.hpp>

namespace verbsim::exec {

/// Names the run's folder, which holds its shared files, a link to the fabric and the sysfs views.
inline constexpr const char* run_variable = "VERBSIM_RUN";
inline constexpr const char* host_variable = "VERBSIM_HOST";
/// What --hosts gave. It is not for users to set.
inline constexpr const char* hosts_variable = "VERBSIM_SEPARATE_HOSTS";
inline constexpr const char* sysfs_variable = "VERBSIM_SYSFS";

inline std::string_view variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is no safer way.
  return value != nullptr ? detail::trimmed(value) : "";
}

inline void set_variable(const char* name, const std::string& value) {
  setenv(name, value.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
}

inline void extend_variable(const char* name, const std::string& value) {
  const std::string_view present = variable(name);
  set_variable(name, present.empty() ? value : fmt::format("{}:{}", present, value));
}

}  // namespace verbsim::exec
