// Makes MPI's launchers take the simulated hosts for a cluster: they get a host file, and a remote
// shell that only changes VERBSIM_HOST.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include "exec/identity.hpp"
#include "exec/subprocess.hpp"
#include "views/host_names.hpp"

namespace verbsim::exec {

/// Under this name, the command is that remote shell.
inline constexpr std::string_view remote_shell_name = "verbsim-rsh";

/// `folder` is the run's. Throws std::system_error.
inline void write_host_files(const std::filesystem::path& folder, int hosts) {
  std::ofstream plain{folder / "hosts"};
  std::ofstream with_slots{folder / "hosts-with-slots"};
  for (int host = 0; host < hosts; ++host) {
    plain << views::host_name(host) << '\n';
    with_slots << views::host_name(host) << " slots=1\n";
  }
  if (!plain.flush() || !with_slots.flush()) detail::throw_errno("cannot write a host file");
}

/// What the user has set stays as it is.
inline void guide_launchers(const std::filesystem::path& folder) {
  const auto suggest = [](std::initializer_list<const char*> names, const std::string& value) {
    if (!std::ranges::all_of(names, [](const char* name) { return variable(name).empty(); }))
      return;
    for (const char* name : names) set_variable(name, value);
  };
  const std::string shell = folder / "bin" / remote_shell_name;
  // Open MPI 5, and then 4.
  suggest({"PRTE_MCA_plm_ssh_agent", "OMPI_MCA_plm_rsh_agent"}, shell);
  suggest({"PRTE_MCA_prte_default_hostfile", "OMPI_MCA_orte_default_hostfile"},
          folder / "hosts-with-slots");
  suggest({"PRTE_MCA_rmaps_default_mapping_policy", "OMPI_MCA_rmaps_base_mapping_policy"},
          "node:oversubscribe");
  // Each host would else bind its first rank to the same core.
  suggest({"PRTE_MCA_hwloc_default_binding_policy", "OMPI_MCA_hwloc_base_binding_policy"}, "none");
  // Inside a batch job, the hosts are still these, and not the job's.
  suggest({"PRTE_MCA_ras", "OMPI_MCA_ras", "PRTE_MCA_plm", "OMPI_MCA_plm"}, "^slurm");
  // MPICH and MVAPICH, and then Intel MPI.
  suggest({"HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"}, folder / "hosts");
  suggest({"HYDRA_LAUNCHER", "I_MPI_HYDRA_BOOTSTRAP"}, "rsh");
  suggest({"HYDRA_LAUNCHER_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"}, shell);
}

/// Takes [OPTION...] HOST [-n] COMMAND..., as rsh does. It ends only by throwing std::exception.
[[noreturn]] inline void become_remote_shell(std::span<char*> words) {
  const int hosts = separate_hosts();
  const auto host = std::ranges::find_if(
      words, [hosts](const char* word) { return views::host_named(word, hosts).has_value(); });
  if (host == words.end()) {
    throw std::invalid_argument(fmt::format("under --hosts {}, a launcher can reach only {} to {}",
                                            hosts, views::host_name(0),
                                            views::host_name(hosts - 1)));
  }
  set_variable(host_variable, std::to_string(views::host_named(*host, hosts).value_or(0)));
  const auto first =
      std::find_if(host + 1, words.end(), [](const char* word) { return *word != '-'; });
  const std::vector<std::string> command{"/bin/sh", "-c",
                                         fmt::to_string(fmt::join(first, words.end(), " "))};
  throw failure_to_run(command, become(command));
}

}  // namespace verbsim::exec
