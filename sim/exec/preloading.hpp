// The environment that puts a command in a run.
#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>

#include "exec/launchers.hpp"
#include "exec/run_settings.hpp"
#include "exec/variables.hpp"
#include "views/request.hpp"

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

/// The host of the command itself.
inline int first_host(const RunSettings& settings) {
  const std::string hosts = std::to_string(settings.separate_hosts);
  if (!variable(host_variable).empty()) return own_host();
  return host_by_rank([&](const char* name) {
    return std::string_view{name} == hosts_variable ? std::string_view{hosts} : variable(name);
  });
}

/// Lets the run's scripts call `verbsim ctl`, and its launchers the remote shell.
inline void link_programs(const fs::path& folder) {
  fs::create_directory(folder / "bin");
  for (const std::string_view name : {std::string_view{"verbsim"}, remote_shell_name})
    fs::create_symlink(fs::read_symlink("/proc/self/exe"), folder / "bin" / name);
}

inline void prepare_environment(const fs::path& folder, const RunSettings& settings) {
  fs::path library = find_preload_library();
  // LD_PRELOAD has no way to quote these.
  if (library.string().find_first_of(" :$") != std::string::npos) {
    fs::create_symlink(library, folder / library.filename());
    library = folder / library.filename();
  }
  extend_variable("LD_PRELOAD", library);
  extend_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
  set_variable(run_variable, folder);
  if (!variable("PATH").empty()) extend_variable("PATH", folder / "bin");
  if (settings.separate_hosts != 0 || separate_hosts() != 0)
    set_variable(hosts_variable, std::to_string(settings.separate_hosts));
  if (settings.separate_hosts != 0) guide_launchers(folder);
  set_variable(sysfs_variable, settings.simulated()
                                   ? folder / views::view_name(first_host(settings)).data() / "sys"
                                   : "/sys");
}

}  // namespace verbsim::exec
