// The run that this process is part of.
#pragma once

#include <fcntl.h>

#include <exception>
#include <string>
#include <type_traits>
#include <verbsim/core/detail/file.hpp>

#include "exec/counters.hpp"
#include "exec/run_settings.hpp"

namespace verbsim::preload {

/// False if the library was loaded without `verbsim exec`.
bool in_a_run();

/// As VERBSIM_RUN was when the program started.
std::string_view run_path();
/// Whether it is in a run that it can reach, and that has the simulated adapter.
bool simulates();

// These throw std::system_error.

/// A descriptor that is not the caller's to close.
int run_folder();
detail::File open_fabric();
const exec::RunSettings& settings();
exec::Counters& counters();

/// It stays mapped until the process ends.
template <class Content>
Content& map_run_file(const char* name) {
  constexpr bool writable = !std::is_const_v<Content>;
  const detail::File file{openat(run_folder(), name, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC),
                          std::string{"cannot open the run's "} + name};
  return *static_cast<Content*>(
      detail::map_shared(file, sizeof(Content), name, PROT_READ | (writable ? PROT_WRITE : 0)));
}

/// The process has looked at the device, whether or not it goes on to open it.
void note_interest();

/// Says once, on standard error, why this process has no device.
void give_up(const std::exception& why);

}  // namespace verbsim::preload
