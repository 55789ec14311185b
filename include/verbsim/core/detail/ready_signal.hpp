#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>

// A descriptor that is readable while a queue of events is not empty. It is a socket connected to
// itself: unlike an eventfd it can be waited on without being drained, with the same answers to
// O_NONBLOCK, SA_RESTART and thread cancellation as a read of the kernel's event files.
// Raw system calls are used where a lock is held, as they are not cancellation points.
namespace verbsim::detail::ready_signal {

/// -1 with errno set on failure.
inline int create() {
  const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return fd;
  sockaddr_un name{AF_UNIX, {}};
  auto* address = reinterpret_cast<sockaddr*>(&name);
  socklen_t length = sizeof name;
  if (bind(fd, address, sizeof name.sun_family) == 0 && getsockname(fd, address, &length) == 0 &&
      syscall(SYS_connect, fd, address, length) == 0) {
    return fd;
  }
  const int code = errno;
  syscall(SYS_close, fd);
  errno = code;
  return -1;
}

inline void destroy(int fd) {
  if (fd >= 0) syscall(SYS_close, fd);
}

inline void lower(int fd) {
  char token = 0;
  syscall(SYS_recvfrom, fd, &token, 1, MSG_DONTWAIT, nullptr, nullptr);
}

/// Every event makes an edge for epoll, but only one token stays.
inline void raise(int fd, bool already_raised) {
  const char token = 0;
  syscall(SYS_sendto, fd, &token, 1, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
  if (already_raised) lower(fd);
}

/// False if a signal interrupted the wait. It returns at once under O_NONBLOCK.
inline bool await(int fd) {
  char token = 0;
  return recv(fd, &token, 1, MSG_PEEK) >= 0 || errno != EINTR;
}

}  // namespace verbsim::detail::ready_signal
