// How a call that would block in the kernel lets the other actors and threads run.
#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <verbsim/testbed/detail/c_routing.hpp>

#include <array>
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
  do {
    turns->block(deadline, "time to pass");
  } while (turns->now() < deadline);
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

/// Returns at once if a call on the descriptor would not block anyway.
inline void await_ready(int fd, short events) {
  if (scheduler() == nullptr) return;
  std::array files{pollfd{fd, events, 0}};
  if (c_api::is_blocking(fd)) {
    await_any(files, forever);
  } else if (routing()->threads) {
    // A thread may be retrying this call until another has written.
    await_any(files, {});
  }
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

}  // namespace verbsim::linked
