#pragma once

#include <cstdint>
#include <string_view>
#include <verbsim/core/detail/read_variable.hpp>
#include <verbsim/profile/lookup.hpp>
#include <verbsim/testbed/exploration.hpp>
#include <verbsim/testbed/testbed.hpp>

namespace verbsim::testing {

/// What VERBSIM_DEVICE, VERBSIM_PROFILE, VERBSIM_SEED, VERBSIM_CHECK, VERBSIM_PORT and
/// VERBSIM_GID_INDEX ask for. This header needs no Boost, so it serves other test frameworks too.
inline TestbedOptions options_from_environment() {
  using detail::read_variable;
  using Text = std::string_view;
  const auto byte = [](Text text) {
    return static_cast<std::uint8_t>(detail::parse_count(text, 0, 255));
  };
  TestbedOptions options;
  read_variable("VERBSIM_DEVICE", [&](Text text) { options.device = detail::parse_device(text); });
  read_variable("VERBSIM_CHECK", [&](Text text) {
    options.strict = detail::folded(text) == "strict";
    options.check = options.strict || detail::parse_count(text, 0, 1) != 0;
  });
  read_variable("VERBSIM_SEED", [&](Text text) { options.seed = detail::parse_count(text); });
  read_variable("VERBSIM_PORT", [&](Text text) { options.port = byte(text); });
  read_variable("VERBSIM_GID_INDEX", [&](Text text) { options.gid_index = byte(text); });
  read_variable("VERBSIM_PROFILE", [&](Text text) {
    options.profile =
        detail::folded(text) == "native" ? std::nullopt : std::optional{profile_named(text)};
  });
  return options;
}

/// The default options of a sweep or search, on the device, profile and seed that the environment
/// names.
inline ExploreOptions explore_options() { return {.testbed = options_from_environment()}; }

}  // namespace verbsim::testing
