// Runs the command as if `verbsim exec` were not between it and its caller.
#pragma once

#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <functional>
#include <string>
#include <vector>
#include "exec/subprocess.hpp"

namespace verbsim::exec {

class Child {
 public:
  /// `prepare` runs in the command's process. Throws std::system_error if it cannot be started.
  Child(const std::vector<std::string>& command, const std::function<void()>& prepare) {
    sigemptyset(&awaited_);
    for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM,
                             SIGABRT, SIGPIPE, SIGURG, SIGWINCH, SIGTSTP, SIGCONT}) {
      sigaddset(&awaited_, number);
    }
    for (int number = SIGRTMIN; number <= SIGRTMAX; ++number) sigaddset(&awaited_, number);
    sigset_t inherited_mask{};
    pthread_sigmask(SIG_BLOCK, &awaited_, &inherited_mask);
    // Were it ignored, there would be no status to wait for.
    const auto inherited_handler = std::signal(SIGCHLD, SIG_DFL);

    detail::Pipe outcome = detail::open_pipe();
    process_ = start_process(SIGKILL, [&] {
      static_cast<void>(std::signal(SIGCHLD, inherited_handler));
      pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
      prepare();
      const int code = become(command);
      return write(outcome.writing.fd(), &code, sizeof code) < 0 ? 1 : 0;
    });
    outcome.writing = {};
    int code = 0;
    if (read(outcome.reading.fd(), &code, sizeof code) <= 0) return;
    reap(process_);
    throw failure_to_run(command, code);
  }

  /// Passes signals on until it ends. Returns its wait status.
  [[nodiscard]] int wait() const {
    int status = 0;
    while (waitpid(process_, &status, WNOHANG) == 0) {
      siginfo_t signal{};
      const int number = sigwaitinfo(&awaited_, &signal);
      // What a terminal sends has gone to the whole job, but a hang-up may not have.
      const bool from_terminal =
          signal.si_code == SI_KERNEL && number != SIGHUP && number != SIGALRM;
      if (number > 0 && number != SIGCHLD && !from_terminal) ::kill(process_, number);
      if (number == SIGTSTP) act_by_default(SIGTSTP);
    }
    return status;
  }

  /// Lets one of the awaited signals stop or end this process.
  static void act_by_default(int number) {
    sigset_t one{};
    sigemptyset(&one);
    sigaddset(&one, number);
    static_cast<void>(raise(number));
    pthread_sigmask(SIG_UNBLOCK, &one, nullptr);
    pthread_sigmask(SIG_BLOCK, &one, nullptr);
  }

 private:
  sigset_t awaited_{};
  pid_t process_ = 0;
};

}  // namespace verbsim::exec
