// Which host and rank a process is, as its environment says.
#pragma once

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

/// Throws std::invalid_argument.
inline int own_host() {
  const std::string_view text = variable(host_variable);
  try {
    return text.empty() ? 0
                        : static_cast<int>(detail::parse_count(text, 0, detail::most_hosts - 1));
  } catch (const std::invalid_argument& complaint) {
    throw std::invalid_argument(fmt::format("{}: {}", host_variable, complaint.what()));
  }
}

inline std::optional<std::uint64_t> as_rank(std::string_view text) {
  std::uint64_t rank = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), rank);
  return error == std::errc{} && end == text.end() ? std::optional{rank} : std::nullopt;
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
