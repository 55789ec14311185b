// How a call that would block in the kernel lets the other actors and threads run.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <verbsim/testbed/detail/c_routing.hpp>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <span>
#include "c_api/routing.hpp"

namespace verbsim::linked {

/// Null if this thread has no testbed, or the call is verbsim's own.
inline detail::CRouting* routing() {
  return detail::BelowSeam::now() ? nullptr : detail::CRouting::current();
}
inline detail::Scheduler* scheduler() {
  return routing() != nullptr ? routing()->scheduler.get() : nullptr;
}

/// False if this thread has no testbed.
inline bool pass_time(Duration span) {
  detail::Scheduler* turns = scheduler();
  if (turns == nullptr) return false;
  const Duration deadline = detail::later_by(turns->now(), span);
  // A loop of sleeps of no length must not stop the clock.
  if (span <= Duration{}) turns->spin({}, "another thread, in a loop");
  while (turns->now() < deadline) turns->block(deadline, "time to pass");
  return true;
}

/// Repeats `look`, which must not block, until it returns something other than 0. Only a change in
/// `files` can make it do so.
template <class Look>
int await(std::span<const pollfd> files, Duration timeout, Look look) {
  detail::Scheduler& turns = *scheduler();
  detail::Threads* threads = routing()->threads.get();
  if (threads != nullptr) threads->preempt();
  const Duration start = turns.now();
  int found = look();
  while (found == 0) {
    if (threads != nullptr && timeout != Duration{}) {
      threads->await(files, detail::later_by(start, timeout));
    } else {
      turns.spin(turns.now() - start, "a descriptor");
    }
    found = look();
    if (turns.now() - start >= timeout) break;
  }
  return found;
}

inline Duration milliseconds(int count) {
  return count < 0 ? forever : std::chrono::milliseconds{count};
}

/// As poll.
inline int await_any(std::span<pollfd> files, Duration timeout) {
  return await(files, timeout, [&] {
    const timespec at_once{};
    return detail::call_library(ppoll, files.data(), files.size(), &at_once, nullptr);
  });
}

/// SO_RCVTIMEO or SO_SNDTIMEO.
inline Duration timeout_of(int fd, short events) {
  timeval limit{};
  socklen_t size = sizeof limit;
  getsockopt(fd, SOL_SOCKET, events == POLLIN ? SO_RCVTIMEO : SO_SNDTIMEO, &limit, &size);
  const Duration span = detail::span_of({limit.tv_sec, limit.tv_usec * 1000});
  return span == Duration{} ? forever : span;
}

/// Makes a call on the descriptor once it would not block. `flags` are those of recv or send.
template <class Call>
auto when_ready(int fd, short events, int flags, Call call) -> decltype(call()) {
  if (scheduler() == nullptr) return call();
  const int code = errno;
  std::array files{pollfd{fd, events, 0}};
  if ((flags & MSG_DONTWAIT) != 0 || !c_api::is_blocking(fd)) {
    // A thread may be retrying this call until another has written.
    if (routing()->threads) await_any(files, {});
  } else if (await_any(files, timeout_of(fd, events)) == 0) {
    errno = EAGAIN;
    return -1;
  }
  errno = code;
  return call();
}

inline bool is_stream(int socket) {
  int type = 0;
  socklen_t size = sizeof type;
  return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

/// Repeats `transfer(bytes_done)` until all are done, as a blocking call on a stream does.
template <class Transfer>
ssize_t transfer_all(std::size_t size, Transfer transfer) {
  std::size_t done = 0;
  do {
    const ssize_t count = transfer(done);
    if (count <= 0) return done != 0 ? static_cast<ssize_t>(done) : count;
    done += static_cast<std::size_t>(count);
  } while (done < size);
  return static_cast<ssize_t>(done);
}

/// Calls `receive(bytes_done, flags)`. With MSG_WAITALL, the kernel would wait for the rest while
/// its sender cannot run.
template <class Receive>
ssize_t receive_in_pieces(int fd, std::size_t size, int flags, Receive receive) {
  const auto once = [&](std::size_t done, int how) {
    return when_ready(fd, POLLIN, how, [&] { return receive(done, how); });
  };
  if ((flags & (MSG_WAITALL | MSG_PEEK)) != MSG_WAITALL || scheduler() == nullptr || !is_stream(fd))
    return once(0, flags);
  return transfer_all(size, [&](std::size_t done) { return once(done, flags & ~MSG_WAITALL); });
}

}  // namespace verbsim::linked
