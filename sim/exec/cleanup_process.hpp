#pragma once

#include <sys/prctl.h>
#include <csignal>

#include <cerrno>
#include <utility>
#include "exec/shared_folder.hpp"
#include "exec/subprocess.hpp"

namespace verbsim::exec {

/// Sweeps when this process ends, even by `kill -9`. Make it before the folders, and so before
/// there are locks for its process to inherit.
class CleanupProcess {
 public:
  /// Throws std::system_error.
  CleanupProcess() {
    detail::Pipe ends = detail::open_pipe();
    lifeline_ = std::move(ends.writing);
    process_ = start_process({}, [&] { return watch(ends.reading); });
  }

  CleanupProcess(const CleanupProcess&) = delete;
  CleanupProcess& operator=(const CleanupProcess&) = delete;

  ~CleanupProcess() {
    reap(process_, SIGKILL);
    SharedFolder::sweep();
  }

 private:
  static int watch(const detail::File& lifeline) {
    // Out of reach of signals to the job, and holding none of its pipes open.
    setsid();
    prctl(PR_SET_NAME, "shm-cleanup");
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
    return 0;
  }

  detail::File lifeline_;
  pid_t process_ = 0;
};

}  // namespace verbsim::exec
