#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <verbsim/core/detail/file.hpp>

namespace verbsim::detail {

/// These never block. They are raw system calls, as those are not cancellation points and a lock
/// may be held.
inline void send_token(int socket) {
  const char token = 0;
  syscall(SYS_sendto, socket, &token, 1, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
}

inline void take_token(int socket) {
  char token = 0;
  syscall(SYS_recvfrom, socket, &token, 1, MSG_DONTWAIT, nullptr, nullptr);
}

/// A descriptor that is readable while a queue of events is not empty. It is a socket connected to
/// itself: unlike an eventfd it can be waited on without being drained, with the same answers to
/// O_NONBLOCK, SA_RESTART and thread cancellation as a read of the kernel's event files.
///
/// The program knows its number and may close it, after which the number is left alone.
class ReadySignal {
 public:
  /// Its descriptor is -1, with errno set, on failure.
  static ReadySignal create() {
    ReadySignal made;
    made.fd_ = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (made.fd_ < 0) return made;
    made.file_ = file_id(made.fd_);
    sockaddr_un name{AF_UNIX, {}};
    auto* address = reinterpret_cast<sockaddr*>(&name);
    socklen_t length = sizeof name;
    if (bind(made.fd_, address, sizeof name.sun_family) == 0 &&
        getsockname(made.fd_, address, &length) == 0 &&
        syscall(SYS_connect, made.fd_, address, length) == 0) {
      return made;
    }
    const int code = errno;
    made.destroy();
    errno = code;
    return {};
  }

  [[nodiscard]] int fd() const { return fd_; }

  void destroy() const {
    if (is_ours()) syscall(SYS_close, fd_);
  }

  void lower() const {
    if (is_ours()) take_token(fd_);
  }

  /// Every event makes an edge for epoll, but only one token stays.
  void raise(bool already_raised) const {
    if (!is_ours()) return;
    send_token(fd_);
    if (already_raised) take_token(fd_);
  }

  /// False if a signal interrupted the wait. It returns at once under O_NONBLOCK.
  static bool await(int fd) {
    char token = 0;
    return recv(fd, &token, 1, MSG_PEEK) >= 0 || errno != EINTR;
  }

 private:
  [[nodiscard]] bool is_ours() const { return fd_ >= 0 && file_id(fd_) == file_; }

  int fd_ = -1;
  FileId file_;
};

}  // namespace verbsim::detail
