#pragma once

#include <infiniband/verbs.h>
#include <poll.h>

#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>
#include <verbsim/core/detail/below_seam.hpp>
#include <verbsim/core/units.hpp>

struct rdma_event_channel;

namespace verbsim {
class Backend;
class WaitSet;
}  // namespace verbsim

namespace verbsim::detail {

/// One source of a wait for several. The simulator in one process goes by the object, as it may
/// have no descriptor.
struct Watched {
  int fd = -1;
  ibv_context* event = nullptr;
  ibv_comp_channel* channel = nullptr;
  rdma_event_channel* cm = nullptr;
  bool ready = false;
};

/// What a WaitSet keeps of one of the wrapper's objects.
struct WaitSource {
  std::weak_ptr<const void> owner;
  Backend* backend = nullptr;
  Watched watched;
  const Duration* deadline = nullptr;  // From then on it counts as ready.
};

inline void poll_sources(std::span<Watched> sources, Duration timeout) {
  std::vector<pollfd> files(sources.size());
  for (std::size_t i = 0; i < files.size(); ++i) {
    // Injecting a fault on a real device replaces a context's descriptor.
    const Watched& source = sources[i];
    files[i] = {source.event != nullptr ? source.event->async_fd : source.fd, POLLIN, 0};
  }
  const timespec limit = to_timespec(timeout > Duration{} ? timeout : Duration{});
  call_library(ppoll, files.data(), files.size(), &limit, nullptr);
  for (std::size_t i = 0; i < files.size(); ++i) sources[i].ready = files[i].revents != 0;
}

inline int descriptor(int fd) {
  if (fd >= 0) return fd;
  throw std::logic_error(
      "the simulator has descriptors only in a program that links verbsim::threads or "
      "verbsim::c_verbs, since without those a call to epoll_wait would stop it. A WaitSet needs "
      "neither");
}

}  // namespace verbsim::detail
