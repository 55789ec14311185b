#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <csignal>

#include <cerrno>
#include <utility>
#include "exec/shared_folder.hpp"

namespace verbsim::exec {

/// Sweeps when this process ends, even by `kill -9`. Make it before the folders, and so before
/// there are locks for its process to inherit.
class CleanupProcess {
 public:
  /// Throws std::system_error.
  CleanupProcess() {
    detail::Pipe ends = detail::open_pipe();
    lifeline_ = std::move(ends.writing);
    process_ = fork();
    if (process_ < 0) detail::throw_errno("fork");
    if (process_ == 0) watch(ends.reading);
  }

  CleanupProcess(const CleanupProcess&) = delete;
  CleanupProcess& operator=(const CleanupProcess&) = delete;

  ~CleanupProcess() {
    ::kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
    SharedFolder::sweep();
  }

 private:
  [[noreturn]] static void watch(const detail::File& lifeline) {
    // Out of reach of signals to the job, and holding none of its pipes open.
    setsid();
    prctl(PR_SET_NAME, "shm-cleanup process");
    dup2(lifeline.fd(), 0);
    closefrom(1);
    char nothing = 0;
    while (read(0, &nothing, 1) != 0 && errno == EINTR) {
    }
    // A dying process closes its descriptors in no set order, so its locks may outlast the pipe.
    for (const unsigned microseconds : {1'000U, 50'000U, 500'000U}) {
      usleep(microseconds);
      SharedFolder::sweep();
    }
    _exit(0);
  }

  detail::File lifeline_;
  pid_t process_ = 0;
};

}  // namespace verbsim::exec
