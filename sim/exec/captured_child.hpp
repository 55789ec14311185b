#pragma once

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <fstream>
#include <functional>
#include <iterator>
#include <optional>
#include <string>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/units.hpp>
#include "exec/subprocess.hpp"

namespace verbsim::exec {

struct Captured {
  /// Empty if it had to be ended.
  std::optional<int> status;
  /// Standard output and error together.
  std::string output;
  bool printed_too_much = false;
};

/// Orphans become this process's children, so each round reaches one generation further.
inline void end_descendants() {
  for (bool any = true; any;) {
    std::ifstream list{"/proc/thread-self/children"};
    const std::vector<pid_t> children{std::istream_iterator<pid_t>{list}, {}};
    for (const pid_t child : children) ::kill(child, SIGKILL);
    for (const pid_t child : children) reap(child);
    any = !children.empty();
  }
}

/// Runs the command, and ends all that it started when it ends, or at SIGTERM.
inline int supervise(const std::vector<std::string>& command, const detail::File& output,
                     const detail::File& status, const std::function<void()>& prepare) {
  sigset_t awaited{};
  sigset_t inherited{};
  sigemptyset(&awaited);
  sigaddset(&awaited, SIGCHLD);
  sigaddset(&awaited, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &awaited, &inherited);
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));
  setsid();
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
  dup2(output.fd(), 1);
  dup2(output.fd(), 2);
  const pid_t child = start_process({}, [&]() -> int {
    pthread_sigmask(SIG_SETMASK, &inherited, nullptr);
    setpgid(0, 0);
    prepare();
    throw failure_to_run(command, become(command));
  });
  int result = 0;
  pid_t ended = 0;
  while (ended != child && (ended > 0 || sigwaitinfo(&awaited, nullptr) != SIGTERM))
    ended = waitpid(-1, &result, WNOHANG);
  ::kill(-child, SIGKILL);
  end_descendants();
  return ended == child && write(status.fd(), &result, sizeof result) > 0 ? 0 : 1;
}

/// `prepare` runs in the command's process. `may_go_on` is asked often, with the time so far.
/// Throws std::system_error.
inline Captured capture(const std::vector<std::string>& command, std::size_t most_output,
                        const std::function<void()>& prepare,
                        const std::function<bool(Duration)>& may_go_on) {
  using Clock = std::chrono::steady_clock;
  constexpr timespec between_questions{0, 20'000'000};
  detail::Pipe output = detail::open_pipe();
  detail::Pipe status = detail::open_pipe();
  const pid_t supervisor = start_process(
      SIGTERM, [&] { return supervise(command, output.writing, status.writing, prepare); });
  output.writing = {};
  status.writing = {};
  Captured captured;
  const Clock::time_point start = Clock::now();
  std::array<pollfd, 2> files{{{output.reading.fd(), POLLIN, 0}, {status.reading.fd(), POLLIN, 0}}};
  std::array<char, 65536> piece{};
  while (!captured.printed_too_much && may_go_on(Clock::now() - start)) {
    if (ppoll(files.data(), files.size(), &between_questions, nullptr) <= 0) continue;
    // The status is read only when there is no output waiting.
    const ssize_t length =
        files[0].revents != 0 ? read(files[0].fd, piece.data(), piece.size()) : 0;
    if (length > 0) {
      captured.output.append(piece.data(), static_cast<std::size_t>(length));
      captured.printed_too_much = captured.output.size() > most_output;
      continue;
    }
    // A supervisor that leaves without a word was killed, or could not fork.
    int result = SIGKILL;
    captured.status = read(files[1].fd, &result, sizeof result) >= 0 ? result : SIGKILL;
    break;
  }
  reap(supervisor, SIGTERM);
  return captured;
}

}  // namespace verbsim::exec
