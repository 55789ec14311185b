// Actors share one thread, so C code that sleeps or waits on a descriptor must let the others run.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>
#include <verbsim/testbed/detail/c_routing.hpp>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>
#include "c_api/interpose.hpp"
#include "linked/waiting.hpp"

using namespace verbsim;
using namespace verbsim::linked;
using detail::span_of;

VERBSIM_INTERPOSE(unsigned, sleep, unsigned seconds) {
  return pass_time(std::chrono::seconds{seconds}) ? 0 : VERBSIM_NEXT(sleep)(seconds);
}

VERBSIM_INTERPOSE(int, usleep, useconds_t span) {
  return pass_time(std::chrono::microseconds{span}) ? 0 : VERBSIM_NEXT(usleep)(span);
}

VERBSIM_INTERPOSE(int, nanosleep, const timespec* span, timespec* left) {
  return pass_time(span_of(*span)) ? 0 : VERBSIM_NEXT(nanosleep)(span, left);
}

VERBSIM_INTERPOSE(int, poll, pollfd* files, nfds_t count, int timeout) {
  if (scheduler() == nullptr) return VERBSIM_NEXT(poll)(files, count, timeout);
  return await_any({files, count}, milliseconds(timeout));
}

VERBSIM_INTERPOSE(int, epoll_wait, int fd, epoll_event* events, int most, int timeout) {
  if (scheduler() == nullptr) return VERBSIM_NEXT(epoll_wait)(fd, events, most, timeout);
  return await(std::array{pollfd{fd, POLLIN, 0}}, milliseconds(timeout),
               [&] { return VERBSIM_NEXT(epoll_wait)(fd, events, most, 0); });
}

VERBSIM_INTERPOSE(int, select, int count, fd_set* reads, fd_set* writes, fd_set* errors,
                  timeval* timeout) {
  if (scheduler() == nullptr) return VERBSIM_NEXT(select)(count, reads, writes, errors, timeout);
  const auto copy = [](const fd_set* set) { return set != nullptr ? *set : fd_set{}; };
  const std::array asked{std::pair{reads, copy(reads)}, std::pair{writes, copy(writes)},
                         std::pair{errors, copy(errors)}};
  std::vector<pollfd> files;
  for (int fd = 0; fd < std::min(count, FD_SETSIZE); ++fd) {
    const int events = (FD_ISSET(fd, &asked[0].second) ? POLLIN : 0) |
                       (FD_ISSET(fd, &asked[1].second) ? POLLOUT : 0) |
                       (FD_ISSET(fd, &asked[2].second) ? POLLPRI : 0);
    if (events != 0) files.push_back({fd, static_cast<short>(events), 0});
  }
  return await(files,
               timeout != nullptr ? span_of({timeout->tv_sec, timeout->tv_usec * 1000}) : forever,
               [&] {
                 for (const auto& [set, members] : asked) {
                   if (set != nullptr) *set = members;
                 }
                 timeval at_once{};
                 return VERBSIM_NEXT(select)(count, reads, writes, errors, &at_once);
               });
}

// Programs exchange their QP numbers over sockets.

VERBSIM_INTERPOSE(int, accept, int fd, sockaddr* address, socklen_t* length) {
  return when_ready(fd, POLLIN, 0, [&] {
    return scheduler() != nullptr && routing()->threads ? accept4(fd, address, length, 0)
                                                        : VERBSIM_NEXT(accept)(fd, address, length);
  });
}

VERBSIM_INTERPOSE(ssize_t, read, int fd, void* into, std::size_t size) {
  const auto call = [&] { return VERBSIM_NEXT(read)(fd, into, size); };
  return size == 0 ? call() : when_ready(fd, POLLIN, 0, call);
}

VERBSIM_INTERPOSE(ssize_t, recv, int fd, void* into, std::size_t size, int flags) {
  return receive_in_pieces(fd, size, flags, [&](std::size_t done, int how) {
    return VERBSIM_NEXT(recv)(fd, static_cast<char*>(into) + done, size - done, how);
  });
}

// _FORTIFY_SOURCE calls these instead.

VERBSIM_INTERPOSE(int, __poll_chk, pollfd* files, nfds_t count, int timeout, std::size_t room) {
  return count <= room / sizeof(pollfd) ? own_poll(files, count, timeout)
                                        : VERBSIM_NEXT(__poll_chk)(files, count, timeout, room);
}

VERBSIM_INTERPOSE(ssize_t, __read_chk, int fd, void* into, std::size_t size, std::size_t room) {
  return size <= room ? own_read(fd, into, size) : VERBSIM_NEXT(__read_chk)(fd, into, size, room);
}

VERBSIM_INTERPOSE(ssize_t, __recv_chk, int fd, void* into, std::size_t size, std::size_t room,
                  int flags) {
  return size <= room ? own_recv(fd, into, size, flags)
                      : VERBSIM_NEXT(__recv_chk)(fd, into, size, room, flags);
}
