#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <pthread.h>
#include <sched.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <string>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include "wire/blocked_signals.hpp"

// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming): sanitizers take clone() for a fork.
extern "C" int __clone(int (*function)(void*), void* stack, int flags, void* argument, ...);

// Linux has no bindat() or connectat(), so a socket in a folder that is known only by a descriptor
// takes a detour.
namespace verbsim::detail::shared {

struct SocketCall {
  long number;  // SYS_bind or SYS_connect.
  int socket;
  int folder;
  sockaddr_un address{AF_UNIX, {}};

  void set_path(const std::string& path) {
    address = {AF_UNIX, {}};
    path.copy(std::data(address.sun_path), sizeof address.sun_path - 1);
  }
  [[nodiscard]] int make() const {
    return syscall(number, socket, &address, sizeof address) == 0 ? 0 : errno;
  }
};

/// The working directory belongs to all of the program's threads, so a short-lived child changes
/// its own. It sends no SIGCHLD, and wait() does not see it.
inline int call_from_inside_folder(SocketCall call) {
  const auto in_child = [](void* argument) {
    const auto& wanted = *static_cast<const SocketCall*>(argument);
    return syscall(SYS_fchdir, wanted.folder) == 0 ? wanted.make() : errno;
  };
  std::vector<std::max_align_t> stack(4096);
  const BlockedSignals blocked;
  const int child = __clone(in_child, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK, &call);
  int status = 0;
  const bool ran = child > 0 && syscall(SYS_wait4, child, &status, __WCLONE, nullptr) == child;
  return ran ? WEXITSTATUS(status) : errno;
}

/// Binds or connects a socket to a name in the folder. Returns an errno value.
inline int call_at(long number, const File& socket, int folder, const std::string& name) {
  SocketCall call{number, socket.fd(), folder};
  const std::string through_proc = fmt::format("/proc/thread-self/fd/{}/", folder);
  call.set_path(through_proc + name);
  const int code = call.make();
  // After chroot there may be no /proc.
  if (code != ENOENT || access(through_proc.c_str(), F_OK) == 0) return code;
  call.set_path(name);
  return call_from_inside_folder(call);
}

}  // namespace verbsim::detail::shared
