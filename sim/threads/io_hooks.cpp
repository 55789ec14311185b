// The calls on descriptors by which threads wake each other. verbsim::c_verbs has the commonest
// waits.
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstddef>
#include <span>

#include "linked/waiting.hpp"
#include "threads/real.hpp"
#include "threads/runtime.hpp"

using namespace verbsim;
using threads::Runtime;

namespace {

void await_for(int fd, short events, int flags = 0) {
  if (Runtime::current() != nullptr && (flags & MSG_DONTWAIT) == 0) linked::await_ready(fd, events);
}

/// The reader of standard output is another process, which only real time can wait for.
bool schedules_writes_to(int fd) { return fd > STDERR_FILENO && Runtime::current() != nullptr; }

template <class Write>
ssize_t write_when_ready(int fd, int flags, Write write) {
  if (!schedules_writes_to(fd)) return write();
  await_for(fd, POLLOUT, flags);
  const ssize_t count = write();
  const int code = errno;
  Runtime::current()->preempt();
  errno = code;
  return count;
}

/// A blocking write of more than there is room for would wait in the kernel, while its reader
/// cannot run. A pipe or a stream that is writable takes a page at once.
template <class Write>
ssize_t write_in_pieces(int fd, const void* bytes, std::size_t size, int flags, Write write) {
  struct stat file{};
  const bool in_pieces = size > PIPE_BUF && schedules_writes_to(fd) &&
                         (flags & MSG_DONTWAIT) == 0 && c_api::is_blocking(fd) &&
                         fstat(fd, &file) == 0 && (S_ISFIFO(file.st_mode) || linked::is_stream(fd));
  if (!in_pieces) return write_when_ready(fd, flags, [&] { return write(bytes, size); });
  return linked::transfer_all(size, [&](std::size_t done) {
    return write_when_ready(fd, flags, [&] {
      return write(static_cast<const char*>(bytes) + done,
                   std::min<std::size_t>(size - done, PIPE_BUF));
    });
  });
}

int opened(int fd) {
  if (Runtime* runtime = Runtime::current())
    runtime->descriptors().opened(fd, runtime->running().main_thread());
  return fd;
}

int opened_pair(int result, const int* fds) {
  if (result == 0) std::ranges::for_each(std::span{fds, 2}, opened);
  return result;
}

}  // namespace

VERBSIM_INTERPOSE(ssize_t, write, int fd, const void* bytes, std::size_t size) {
  return write_in_pieces(fd, bytes, size, 0, [&](const void* piece, std::size_t length) {
    return VERBSIM_REAL(write)(fd, piece, length);
  });
}

VERBSIM_INTERPOSE(ssize_t, send, int fd, const void* bytes, std::size_t size, int flags) {
  return write_in_pieces(fd, bytes, size, flags, [&](const void* piece, std::size_t length) {
    return VERBSIM_REAL(send)(fd, piece, length, flags);
  });
}

VERBSIM_INTERPOSE(ssize_t, writev, int fd, const iovec* pieces, int count) {
  return write_when_ready(fd, 0, [&] { return VERBSIM_REAL(writev)(fd, pieces, count); });
}

VERBSIM_INTERPOSE(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  return write_when_ready(fd, flags, [&] { return VERBSIM_REAL(sendmsg)(fd, message, flags); });
}

VERBSIM_INTERPOSE(ssize_t, readv, int fd, const iovec* pieces, int count) {
  await_for(fd, POLLIN);
  return VERBSIM_REAL(readv)(fd, pieces, count);
}

VERBSIM_INTERPOSE(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
  await_for(fd, POLLIN, flags);
  return VERBSIM_REAL(recvmsg)(fd, message, flags);
}

VERBSIM_INTERPOSE(ssize_t, recvfrom, int fd, void* into, std::size_t size, int flags,
                  sockaddr* address, socklen_t* length) {
  await_for(fd, POLLIN, flags);
  return VERBSIM_REAL(recvfrom)(fd, into, size, flags, address, length);
}

// The C library's own would not pass the hooks of read and write.

VERBSIM_INTERPOSE(int, eventfd_read, int fd, eventfd_t* value) {
  await_for(fd, POLLIN);
  return VERBSIM_REAL(eventfd_read)(fd, value);
}

VERBSIM_INTERPOSE(int, eventfd_write, int fd, eventfd_t value) {
  const int result = VERBSIM_REAL(eventfd_write)(fd, value);
  if (Runtime* runtime = Runtime::current()) runtime->preempt(threads::by_returning);
  return result;
}

// No signal can end these early, so their masks make no difference.

VERBSIM_INTERPOSE(int, ppoll, pollfd* files, nfds_t count, const timespec* timeout,
                  const sigset_t* mask) {
  if (Runtime::current() == nullptr) return VERBSIM_REAL(ppoll)(files, count, timeout, mask);
  return linked::await_any({files, count},
                           timeout != nullptr ? detail::span_of(*timeout) : forever);
}

VERBSIM_INTERPOSE(int, epoll_pwait, int fd, epoll_event* events, int most, int timeout,
                  const sigset_t* mask) {
  return Runtime::current() != nullptr ? epoll_wait(fd, events, most, timeout)
                                       : VERBSIM_REAL(epoll_pwait)(fd, events, most, timeout, mask);
}

// A process that is cut off closes nothing by itself, and a sweep would run out of descriptors.

VERBSIM_INTERPOSE(int, accept4, int fd, sockaddr* address, socklen_t* length, int flags) {
  await_for(fd, POLLIN);
  return opened(VERBSIM_REAL(accept4)(fd, address, length, flags));
}
VERBSIM_INTERPOSE(int, eventfd, unsigned count, int flags) {
  return opened(VERBSIM_REAL(eventfd)(count, flags));
}
VERBSIM_INTERPOSE(int, epoll_create, int size) { return opened(VERBSIM_REAL(epoll_create)(size)); }
VERBSIM_INTERPOSE(int, epoll_create1, int flags) {
  return opened(VERBSIM_REAL(epoll_create1)(flags));
}
VERBSIM_INTERPOSE(int, socket, int domain, int type, int protocol) {
  return opened(VERBSIM_REAL(socket)(domain, type, protocol));
}
VERBSIM_INTERPOSE(int, socketpair, int domain, int type, int protocol, int* fds) {
  return opened_pair(VERBSIM_REAL(socketpair)(domain, type, protocol, fds), fds);
}
VERBSIM_INTERPOSE(int, pipe, int* fds) { return opened_pair(VERBSIM_REAL(pipe)(fds), fds); }
VERBSIM_INTERPOSE(int, pipe2, int* fds, int flags) {
  return opened_pair(VERBSIM_REAL(pipe2)(fds, flags), fds);
}
VERBSIM_INTERPOSE(int, close, int fd) {
  if (Runtime* runtime = Runtime::current()) runtime->descriptors().closed(fd);
  return VERBSIM_REAL(close)(fd);
}
