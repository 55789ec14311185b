// A container often sees all of its host's cores, but may use only a share of their time.
#pragma once

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <sstream>
#include <string>

namespace verbsim::exploring {

inline constexpr double no_quota = std::numeric_limits<double>::infinity();

/// In cores. Version 2 has "max" for no limit, and version 1 has -1.
inline double quota_of_cgroup(const std::filesystem::path& folder) {
  double quota = 0;
  double period = 0;
  std::ifstream{folder / "cpu.max"} >> quota >> period;
  std::ifstream{folder / "cpu.cfs_quota_us"} >> quota;
  std::ifstream{folder / "cpu.cfs_period_us"} >> period;
  return quota > 0 && period > 0 ? quota / period : no_quota;
}

inline bool lists_cpu(const std::string& controllers) {
  return ("," + controllers + ",").find(",cpu,") != std::string::npos;
}

/// The process's cgroup in the hierarchy of version 2, or else in the one with the cpu controller.
inline std::filesystem::path own_cgroup(const std::filesystem::path& process, bool version_2) {
  std::ifstream lines{process / "cgroup"};
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    if (version_2 ? controllers.empty() : lists_cpu(controllers)) return path;
  }
  return "/";
}

/// The lowest quota of the process's cgroup and of those above it, in cores.
inline double cpu_quota(const std::filesystem::path& process = "/proc/self") {
  double lowest = no_quota;
  std::ifstream mounts{process / "mountinfo"};
  for (std::string line; std::getline(mounts, line);) {
    std::string skipped;
    std::string root;
    std::string mount_point;
    std::string type;
    std::string options;
    std::istringstream fields{line};
    fields >> skipped >> skipped >> skipped >> root >> mount_point;
    while (fields >> skipped && skipped != "-") {
    }
    fields >> type >> skipped >> options;
    if (type != "cgroup2" && (type != "cgroup" || !lists_cpu(options))) continue;
    std::filesystem::path folder = mount_point;
    lowest = std::min(lowest, quota_of_cgroup(folder));
    for (const auto& name : own_cgroup(process, type == "cgroup2").lexically_relative(root)) {
      if (name == "..") break;
      lowest = std::min(lowest, quota_of_cgroup(folder /= name));
    }
  }
  return lowest;
}

}  // namespace verbsim::exploring
