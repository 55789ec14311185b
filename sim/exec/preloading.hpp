// The environment that puts a command in a run.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include "exec/variables.hpp"

namespace verbsim::exec {

namespace fs = std::filesystem;

/// Beside the program in a build folder, and at a fixed distance from it once installed.
inline fs::path find_preload_library() {
  const fs::path here = fs::read_symlink("/proc/self/exe").parent_path();
  fs::path installed = (here / VERBSIM_PRELOAD_FOLDER / VERBSIM_PRELOAD_NAME).lexically_normal();
  if (fs::exists(here / VERBSIM_PRELOAD_NAME)) return here / VERBSIM_PRELOAD_NAME;
  if (!fs::exists(installed)) throw std::runtime_error(installed.string() + " is missing");
  return installed;
}

inline void prepare_environment(const fs::path& folder) {
  fs::path library = find_preload_library();
  // LD_PRELOAD has no way to quote these.
  if (library.string().find_first_of(" :$") != std::string::npos) {
    fs::create_symlink(library, folder / library.filename());
    library = folder / library.filename();
  }
  extend_variable("LD_PRELOAD", library);
  extend_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  set_variable(run_variable, folder);
}

}  // namespace verbsim::exec
