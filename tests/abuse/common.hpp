// What the ways of abuse share. Each runs under `verbsim exec`.
#pragma once

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <thread>
#include <verbsim/verbs.hpp>

namespace abuse {

using namespace verbsim;
using namespace std::chrono_literals;

inline void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

/// In memory that forked children share.
template <class Content>
Content& make_shared_between_processes() {
  void* pages =
      mmap(nullptr, sizeof(Content), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "there is no memory");
  return *new (pages) Content{};
}

/// The child does not outlive its parent.
template <class Body>
pid_t in_a_child(Body body) {
  const pid_t child = fork();
  require(child >= 0, "fork failed");
  if (child != 0) return child;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  try {
    body();
  } catch (const std::exception& failure) {
    fmt::print(stderr, "a child failed: {}\n", failure.what());
    std::_Exit(1);
  }
  std::_Exit(0);
}

inline int status_of(pid_t child, int options = 0) {
  int status = 0;
  require(waitpid(child, &status, options) == child, "waitpid failed");
  return status;
}

/// The limit only turns a hang into a failure.
template <class Condition>
void await(const char* otherwise, Condition condition) {
  const auto limit = std::chrono::steady_clock::now() + 2min;
  while (!condition()) {
    require(std::chrono::steady_clock::now() < limit, otherwise);
    std::this_thread::sleep_for(100us);
  }
}

/// All processes share a host, and start their PSNs at 0.
inline void connect_by_number(QueuePair<Rc>& qp, std::uint32_t number) {
  QpAddress peer = qp.address();
  peer.number = number;
  qp.connect(peer);
}

}  // namespace abuse
