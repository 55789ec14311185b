// A child's VERBSIM_SYSFS names the view of the child's own host. Nothing here allocates, as a
// child of vfork may not.
#pragma once

#include <alloca.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <span>
#include <string_view>

#include "exec/identity.hpp"
#include "views/request.hpp"

namespace verbsim::preload {

inline std::span<char* const> variables_in(char* const* given) {
  std::size_t count = 0;
  while (given != nullptr && given[count] != nullptr) ++count;
  return {given, count};
}

inline const char* value_in(std::string_view entry, std::string_view name) {
  const bool named = entry.starts_with(name) && entry.substr(name.size()).starts_with('=');
  return named ? entry.data() + name.size() + 1 : nullptr;
}

/// Null if it is not there. The loader goes by the last.
inline const char* find_variable(std::span<char* const> variables, std::string_view name) {
  const char* found = nullptr;
  for (const char* entry : variables) {
    if (const char* value = value_in(entry, name)) found = value;
  }
  return found;
}

/// Calls `start` with `given`, or with a copy in which VERBSIM_SYSFS is put right.
template <class Start>
auto with_own_view(char* const* given, Start start) {
  // A view takes shared memory, so those of later hosts wait until the C library opens a file
  // there.
  constexpr std::uint64_t hosts_viewed_at_once = 64;
  const std::span variables = variables_in(given);
  const auto value_of = [&](const char* name) {
    const char* value = find_variable(variables, name);
    return detail::trimmed(value != nullptr ? value : "");
  };
  const std::string_view run = value_of(exec::run_variable);
  const std::string_view shown = value_of(exec::sysfs_variable);
  if (run.empty() || run.size() > PATH_MAX || !shown.starts_with(run)) return start(given);
  const std::uint64_t host =
      exec::as_rank(value_of(exec::host_variable)).value_or(exec::host_by_rank(value_of));
  if (host >= detail::most_hosts) return start(given);

  auto* entry = static_cast<char*>(alloca(run.size() + 64));
  char* end = entry;
  const auto view = views::view_name(static_cast<int>(host));
  for (const std::string_view part : std::initializer_list<std::string_view>{
           exec::sysfs_variable, "=", run, "/", view.data(), "/sys"})
    end = std::ranges::copy(part, end).out;
  *end = 0;
  if (shown == value_in(entry, exec::sysfs_variable)) return start(given);

  if (host < hosts_viewed_at_once) {
    const detail::File folder{
        static_cast<int>(syscall(SYS_openat, AT_FDCWD, find_variable(variables, exec::run_variable),
                                 O_PATH | O_DIRECTORY | O_CLOEXEC))};
    views::await_view(folder.fd(), static_cast<int>(host));
  }
  auto** copy = static_cast<char**>(alloca((variables.size() + 1) * sizeof(char*)));
  *std::ranges::transform(variables, copy, [&](char* one) {
     return value_in(one, exec::sysfs_variable) != nullptr ? entry : one;
   }).out = nullptr;
  return start(copy);
}

}  // namespace verbsim::preload
