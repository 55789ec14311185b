// Which host and rank a process is, as its environment says.
#pragma once

#include <algorithm>
#include <charconv>
#include <verbsim/core/detail/parse.hpp>

#include <fmt/format.h>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string_view>
#include <verbsim/fabric/detail/limits.hpp>

#include "exec/variables.hpp"

namespace verbsim::exec {

inline std::optional<std::uint64_t> as_rank(std::string_view text) {
  std::uint64_t rank = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), rank);
  return error == std::errc{} && end == text.end() ? std::optional{rank} : std::nullopt;
}

/// 0 without --hosts.
inline int separate_hosts() {
  return static_cast<int>(
      std::min<std::uint64_t>(as_rank(variable(hosts_variable)).value_or(0), detail::most_hosts));
}

/// With --hosts, the ranks of torchrun and srun take the hosts in turn. MPI's launchers set
/// VERBSIM_HOST instead. `value_of` reads a variable. This does not allocate.
template <class Lookup>
int host_by_rank(Lookup value_of) {
  const std::uint64_t hosts = as_rank(value_of(hosts_variable)).value_or(0);
  if (hosts == 0 || !value_of("OMPI_COMM_WORLD_RANK").empty() ||
      !value_of("MPI_LOCALRANKID").empty())
    return 0;
  const std::uint64_t rank =
      as_rank(value_of("RANK")).value_or(as_rank(value_of("SLURM_PROCID")).value_or(0));
  return static_cast<int>(rank % hosts % detail::most_hosts);
}

/// Throws std::invalid_argument.
inline int own_host() {
  const std::string_view text = variable(host_variable);
  const int hosts = separate_hosts() != 0 ? separate_hosts() : detail::most_hosts;
  try {
    return text.empty() ? host_by_rank(variable)
                        : static_cast<int>(
                              detail::parse_count(text, 0, static_cast<std::uint64_t>(hosts) - 1));
  } catch (const std::invalid_argument& complaint) {
    throw std::invalid_argument(fmt::format("{}: {}", host_variable, complaint.what()));
  }
}

/// Slurm's comes after MPI's, since mpirun's ranks inherit that of their batch script.
inline std::optional<std::uint64_t> own_rank() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK",
                           "RANK", "SLURM_PROCID"}) {
    if (const auto rank = as_rank(variable(name))) return rank;
  }
  return std::nullopt;
}

}  // namespace verbsim::exec
