// Actors share one thread, so C code that sleeps or waits on a descriptor must let the others run.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <unistd.h>
#include <verbsim/testbed/detail/c_routing.hpp>

#include <array>
#include <chrono>
#include <cstddef>
#include <utility>
#include "c_api/interpose.hpp"
#include "c_api/routing.hpp"

namespace {

using namespace verbsim;
using detail::span_of;

detail::Scheduler* scheduler() {
  const detail::CRouting* routing =
      detail::BelowSeam::now() ? nullptr : detail::CRouting::current();
  return routing != nullptr ? routing->scheduler.get() : nullptr;
}

/// False if this thread has no testbed.
bool pass_time(Duration span) {
  detail::Scheduler* turns = scheduler();
  if (turns == nullptr) return false;
  const Duration deadline = detail::later_by(turns->now(), span);
  do {
    turns->block(deadline, "time to pass");
  } while (turns->now() < deadline);
  return true;
}

/// Repeats `look`, which must not block, until it returns something other than 0.
template <class Look>
int await(Duration timeout, Look look) {
  detail::Scheduler& turns = *scheduler();
  const Duration start = turns.now();
  int found = look();
  while (found == 0) {
    turns.spin(turns.now() - start, "a descriptor");
    found = look();
    if (turns.now() - start >= timeout) break;
  }
  return found;
}

Duration milliseconds(int count) { return count < 0 ? forever : std::chrono::milliseconds{count}; }

int poll_now(pollfd* files, nfds_t count) {
  const timespec at_once{};
  return ppoll(files, count, &at_once, nullptr);
}

void await_readable(int fd) {
  pollfd file{fd, POLLIN, 0};
  if (scheduler() != nullptr && c_api::is_blocking(fd))
    await(forever, [&] { return poll_now(&file, 1); });
}

}  // namespace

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
  return await(milliseconds(timeout), [&] { return poll_now(files, count); });
}

VERBSIM_INTERPOSE(int, epoll_wait, int fd, epoll_event* events, int most, int timeout) {
  if (scheduler() == nullptr) return VERBSIM_NEXT(epoll_wait)(fd, events, most, timeout);
  return await(milliseconds(timeout),
               [&] { return VERBSIM_NEXT(epoll_wait)(fd, events, most, 0); });
}

VERBSIM_INTERPOSE(int, select, int count, fd_set* reads, fd_set* writes, fd_set* errors,
                  timeval* timeout) {
  if (scheduler() == nullptr) return VERBSIM_NEXT(select)(count, reads, writes, errors, timeout);
  const auto copy = [](const fd_set* set) { return set != nullptr ? *set : fd_set{}; };
  const std::array asked{std::pair{reads, copy(reads)}, std::pair{writes, copy(writes)},
                         std::pair{errors, copy(errors)}};
  return await(timeout != nullptr ? span_of({timeout->tv_sec, timeout->tv_usec * 1000}) : forever,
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
  await_readable(fd);
  return VERBSIM_NEXT(accept)(fd, address, length);
}

VERBSIM_INTERPOSE(ssize_t, read, int fd, void* into, std::size_t size) {
  if (size != 0) await_readable(fd);
  return VERBSIM_NEXT(read)(fd, into, size);
}

VERBSIM_INTERPOSE(ssize_t, recv, int fd, void* into, std::size_t size, int flags) {
  if ((flags & MSG_DONTWAIT) == 0) await_readable(fd);
  return VERBSIM_NEXT(recv)(fd, into, size, flags);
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
