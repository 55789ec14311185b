// Runs the command as if `verbsim exec` were not between it and its caller.
#pragma once

#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cerrno>
#include <csignal>
#include <functional>
#include <string>
#include <system_error>
#include <vector>
#include <verbsim/core/detail/file.hpp>

namespace verbsim::exec {

class Child {
 public:
  /// `prepare` runs in the command's process. Throws std::system_error if it cannot be started.
  Child(std::vector<std::string> command, const std::function<void()>& prepare) {
    std::vector<char*> words;
    words.reserve(command.size() + 1);
    for (std::string& word : command) words.push_back(word.data());
    words.push_back(nullptr);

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
    const pid_t parent = getpid();
    process_ = fork();
    if (process_ < 0) detail::throw_errno("fork");
    if (process_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      static_cast<void>(std::signal(SIGCHLD, inherited_handler));
      pthread_sigmask(SIG_SETMASK, &inherited_mask, nullptr);
      prepare();
      if (getppid() == parent) execvp(words[0], words.data());
      const int code = errno;
      _exit(write(outcome.writing.fd(), &code, sizeof code) < 0 ? 1 : 0);
    }
    outcome.writing = {};
    int code = 0;
    if (read(outcome.reading.fd(), &code, sizeof code) <= 0) return;
    waitpid(process_, nullptr, 0);
    throw std::system_error(code, std::generic_category(),
                            fmt::format("cannot run '{}'", command.front()));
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
