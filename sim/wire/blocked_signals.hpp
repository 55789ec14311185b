#pragma once

#include <pthread.h>

#include <csignal>
#include <initializer_list>

namespace verbsim::detail::shared {

/// While it lives, the calling thread takes no signals. A thread that it starts inherits that.
class BlockedSignals {
 public:
  explicit BlockedSignals(std::initializer_list<int> exceptions = {}) {
    sigset_t blocked{};
    sigfillset(&blocked);
    for (const int number : exceptions) sigdelset(&blocked, number);
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace verbsim::detail::shared
