// Every process that the command starts is started here.
#pragma once

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <vector>
#include <verbsim/core/detail/file.hpp>

namespace verbsim::exec {

/// As a shell gives it for a command that it cannot run.
inline constexpr int cannot_run = 127;

/// Runs `body` in a new process, which exits with its result. An exception is printed, and gives
/// `cannot_run`. The process gets `orphan_signal`, if there is one, when this one dies.
/// Throws std::system_error.
inline pid_t start_process(std::optional<int> orphan_signal, const std::function<int()>& body) {
  const pid_t parent = getpid();
  const pid_t process = fork();
  if (process < 0) detail::throw_errno("fork");
  if (process != 0) return process;
  if (orphan_signal && prctl(PR_SET_PDEATHSIG, *orphan_signal) == 0 && getppid() != parent)
    _exit(cannot_run);
  try {
    _exit(body());
  } catch (const std::exception& failure) {
    std::fputs(failure.what(), stderr);
  }
  _exit(cannot_run);
}

/// Waits for the process to end, after sending it `signal` if there is one.
inline void reap(pid_t process, std::optional<int> signal = {}) {
  if (signal) ::kill(process, *signal);
  waitpid(process, nullptr, 0);
}

/// Replaces this process. If that fails, it returns the errno.
inline int become(std::vector<std::string> command) {
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  execvp(words.front(), words.data());
  return errno;
}

inline std::system_error failure_to_run(const std::vector<std::string>& command, int code) {
  return {code, std::generic_category(), fmt::format("cannot run '{}'", command.front())};
}

}  // namespace verbsim::exec
