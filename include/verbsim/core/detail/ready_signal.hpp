#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <verbsim/core/detail/file.hpp>

namespace verbsim::detail {

/// A descriptor that is readable while a queue of events is not empty. It is a socket connected to
/// itself: unlike an eventfd it can be waited on without being drained, with the same answers to
/// O_NONBLOCK, SA_RESTART and thread cancellation as a read of the kernel's event files.
///
/// The program knows its number and may close it, after which the number is left alone. Raw system
/// calls are used where a lock is held, as they are not cancellation points.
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
    if (is_ours()) take_token();
  }

  /// Every event makes an edge for epoll, but only one token stays.
  void raise(bool already_raised) const {
    const char token = 0;
    if (!is_ours()) return;
    syscall(SYS_sendto, fd_, &token, 1, MSG_DONTWAIT | MSG_NOSIGNAL, nullptr, 0);
    if (already_raised) take_token();
  }

  /// False if a signal interrupted the wait. It returns at once under O_NONBLOCK.
  static bool await(int fd) {
    char token = 0;
    return recv(fd, &token, 1, MSG_PEEK) >= 0 || errno != EINTR;
  }

 private:
  [[nodiscard]] bool is_ours() const { return fd_ >= 0 && file_id(fd_) == file_; }

  void take_token() const {
    char token = 0;
    syscall(SYS_recvfrom, fd_, &token, 1, MSG_DONTWAIT, nullptr, nullptr);
  }

  int fd_ = -1;
  FileId file_;
};

}  // namespace verbsim::detail
