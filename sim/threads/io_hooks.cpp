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
#include <cstdint>
#include <functional>
#include <numeric>
#include <span>

#include "linked/waiting.hpp"
#include "threads/real.hpp"
#include "threads/runtime.hpp"

using namespace verbsim;
using threads::Runtime;

namespace {

template <class Read>
auto read_when_ready(int fd, Read read) {
  return Runtime::current() != nullptr ? linked::when_ready(fd, POLLIN, 0, read) : read();
}

std::size_t size_of(std::span<const iovec> pieces) {
  return std::transform_reduce(pieces.begin(), pieces.end(), std::size_t{}, std::plus{},
                               [](const iovec& piece) { return piece.iov_len; });
}

/// What is left of the piece that holds byte `done`, up to `most` bytes.
iovec piece_at(std::span<const iovec> pieces, std::size_t done, std::size_t most) {
  for (const iovec& piece : pieces) {
    if (done < piece.iov_len)
      return {static_cast<char*>(piece.iov_base) + done, std::min(piece.iov_len - done, most)};
    done -= piece.iov_len;
  }
  return {};
}

/// The reader of standard output is another process, which only real time can wait for.
bool schedules_writes_to(int fd) { return fd > STDERR_FILENO && Runtime::current() != nullptr; }

template <class Write>
ssize_t write_when_ready(int fd, int flags, Write write) {
  if (!schedules_writes_to(fd)) return write();
  const ssize_t count = linked::when_ready(fd, POLLOUT, flags, write);
  const int code = errno;
  Runtime::current()->preempt();
  errno = code;
  return count;
}

/// A blocking write of more than there is room for would wait in the kernel, while its reader
/// cannot run. A pipe or a stream that is writable takes a page at once.
/// It calls `write(bytes_done, most_bytes)`.
template <class Write>
ssize_t write_in_pieces(int fd, std::size_t size, int flags, Write write) {
  struct stat file{};
  const bool in_pieces = size > PIPE_BUF && schedules_writes_to(fd) &&
                         (flags & MSG_DONTWAIT) == 0 && c_api::is_blocking(fd) &&
                         fstat(fd, &file) == 0 && (S_ISFIFO(file.st_mode) || linked::is_stream(fd));
  if (!in_pieces) return write_when_ready(fd, flags, [&] { return write(0, size); });
  return linked::transfer_all(size, [&](std::size_t done) {
    return write_when_ready(
        fd, flags, [&] { return write(done, std::min<std::size_t>(size - done, PIPE_BUF)); });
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

VERBSIM_INTERPOSE(ssize_t, write, int fd, const char* bytes, std::size_t size) {
  return write_in_pieces(fd, size, 0, [&](std::size_t done, std::size_t most) {
    return VERBSIM_REAL(write)(fd, bytes + done, most);
  });
}

VERBSIM_INTERPOSE(ssize_t, send, int fd, const char* bytes, std::size_t size, int flags) {
  return write_in_pieces(fd, size, flags, [&](std::size_t done, std::size_t most) {
    return VERBSIM_REAL(send)(fd, bytes + done, most, flags);
  });
}

VERBSIM_INTERPOSE(ssize_t, sendto, int fd, const char* bytes, std::size_t size, int flags,
                  const sockaddr* address, socklen_t length) {
  return write_in_pieces(fd, size, flags, [&](std::size_t done, std::size_t most) {
    return VERBSIM_REAL(sendto)(fd, bytes + done, most, flags, address, length);
  });
}

VERBSIM_INTERPOSE(ssize_t, writev, int fd, const iovec* first, int count) {
  const auto real = VERBSIM_REAL(writev);
  if (!schedules_writes_to(fd) || count <= 0) return real(fd, first, count);
  const std::span pieces{first, static_cast<std::size_t>(count)};
  const std::size_t size = size_of(pieces);
  return write_in_pieces(fd, size, 0, [&](std::size_t done, std::size_t most) {
    if (most == size) return real(fd, first, count);
    const iovec piece = piece_at(pieces, done, most);
    return real(fd, &piece, 1);
  });
}

VERBSIM_INTERPOSE(ssize_t, sendmsg, int fd, const msghdr* message, int flags) {
  const auto real = VERBSIM_REAL(sendmsg);
  if (!schedules_writes_to(fd)) return real(fd, message, flags);
  const std::span pieces{message->msg_iov, message->msg_iovlen};
  const std::size_t size = size_of(pieces);
  return write_in_pieces(fd, size, flags, [&](std::size_t done, std::size_t most) {
    if (most == size) return real(fd, message, flags);
    iovec piece = piece_at(pieces, done, most);
    // Control data goes with the first byte.
    msghdr part = done == 0 ? *message : msghdr{};
    part.msg_iov = &piece;
    part.msg_iovlen = 1;
    return real(fd, &part, flags);
  });
}

VERBSIM_INTERPOSE(ssize_t, readv, int fd, const iovec* pieces, int count) {
  return read_when_ready(fd, [&] { return VERBSIM_REAL(readv)(fd, pieces, count); });
}

VERBSIM_INTERPOSE(ssize_t, recvmsg, int fd, msghdr* message, int flags) {
  const auto real = VERBSIM_REAL(recvmsg);
  if (Runtime::current() == nullptr) return real(fd, message, flags);
  const std::span pieces{message->msg_iov, message->msg_iovlen};
  return linked::receive_in_pieces(fd, size_of(pieces), flags, [&](std::size_t done, int how) {
    if (done == 0) return real(fd, message, how);
    iovec piece = piece_at(pieces, done, SIZE_MAX);
    msghdr part{};
    part.msg_iov = &piece;
    part.msg_iovlen = 1;
    return real(fd, &part, how);
  });
}

VERBSIM_INTERPOSE(ssize_t, recvfrom, int fd, char* into, std::size_t size, int flags,
                  sockaddr* address, socklen_t* length) {
  const auto receive = [&](std::size_t done, int how) {
    return VERBSIM_REAL(recvfrom)(fd, into + done, size - done, how, address, length);
  };
  return Runtime::current() != nullptr ? linked::receive_in_pieces(fd, size, flags, receive)
                                       : receive(0, flags);
}

// The C library's own would not pass the hooks of read and write.

VERBSIM_INTERPOSE(int, eventfd_read, int fd, eventfd_t* value) {
  return read_when_ready(fd, [&] { return VERBSIM_REAL(eventfd_read)(fd, value); });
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
  return opened(
      read_when_ready(fd, [&] { return VERBSIM_REAL(accept4)(fd, address, length, flags); }));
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
