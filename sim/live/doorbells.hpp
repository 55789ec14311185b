// How the writer of a journal entry wakes those who must apply it.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <string>
#include "live/slots.hpp"
#include "wire/socket_path.hpp"

namespace verbsim::live {

/// A viewer's doorbell is a FIFO, which takes the number of a host whose view is wanted, or -1.
/// False if it is not there. This does not allocate.
inline bool ring_viewer(int folder, const char* doorbell, std::int16_t host = -1) {
  // With a reader of our own, writing cannot raise SIGPIPE.
  const detail::File fifo{
      static_cast<int>(syscall(SYS_openat, folder, doorbell, O_RDWR | O_NONBLOCK | O_CLOEXEC))};
  return syscall(SYS_write, fifo.fd(), &host, sizeof host) > 0;
}

/// A process's adapter wakes for any new link, even one that is closed at once.
inline void ring_process(int folder, std::uint32_t member) {
  const detail::File link{socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)};
  if (link) detail::shared::call_at(SYS_connect, link, folder, std::to_string(member));
}

/// Rings for all who have applied fewer entries than that.
inline void ring_all(const Journal& journal, std::uint64_t entries) {
  for (const int host : files_of_slots(journal)) {
    SlotTable{journal, host}.each_alive([&](const Slot& slot, SlotId id) {
      if (slot.applied >= entries) return;
      if (host == viewers) {
        ring_viewer(journal.folder(), id.doorbell().c_str());
      } else {
        ring_process(journal.folder(), slot.member);
      }
    });
  }
}

}  // namespace verbsim::live
