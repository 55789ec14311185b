#pragma once

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <system_error>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/fabric/detail/shared/links.hpp>
#include <verbsim/fabric/detail/shared/meeting_place.hpp>

namespace verbsim::detail::shared {

/// One process's links to and from the others. All but `sleep` needs the process's lock.
class Peers {
 public:
  /// Throws std::system_error.
  explicit Peers(MeetingPlace& place)
      : place_(place),
        events_(epoll_create1(EPOLL_CLOEXEC), "epoll_create"),
        alarm_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd"),
        listener_(place.join()) {
    watch(alarm_.fd(), EPOLLIN, Source::alarm, 0);
    watch(listener_.fd(), EPOLLIN, Source::listener, 0);
  }

  /// The link to the process that has a QP, if there is one yet.
  OutboundLink* link_to(std::uint32_t qp) {
    if (latest_.second != nullptr && latest_.first == qp / block_size) return latest_.second;
    const auto found = by_block_.find(qp / block_size);
    return found != by_block_.end() ? (latest_ = *found).second : nullptr;
  }

  /// For a QP with no link yet. Null if no live process has it. Throws std::system_error.
  OutboundLink* connect_to(std::uint32_t qp) {
    const std::uint32_t member = place_.owner_of(qp / block_size);
    auto link = outbound_.find(member);
    if (link == outbound_.end()) {
      File socket = place_.connect_to(member);
      if (!socket) return nullptr;
      link = outbound_.emplace(member, OutboundLink{std::move(socket)}).first;
      watch(link->second.fd(), 0, Source::outbound, member);
    }
    return by_block_[qp / block_size] = &link->second;
  }

  template <class Visit>
  std::size_t read(std::size_t most_a_link, Visit visit) {
    std::size_t count = 0;
    for (auto& [fd, link] : inbound_) count += link.read(most_a_link, visit);
    return count;
  }

  /// Takes in new links and rings. Returns the processes that have died, after visiting all that
  /// they sent; with `thorough`, all that anyone has sent.
  template <class Visit>
  std::vector<std::uint32_t> attend(bool thorough, Visit visit) {
    std::vector<std::uint32_t> dead;
    if (thorough) {
      for (auto& [member, link] : outbound_) link.note_progress();
    }
    ready_.resize(inbound_.size() + outbound_.size() + 2);
    const long count =
        syscall(SYS_epoll_pwait, events_.fd(), ready_.data(), ready_.size(), 0, nullptr, 0);
    for (const epoll_event& event :
         std::span{ready_}.first(static_cast<std::size_t>(std::max(count, 0L)))) {
      const auto key = static_cast<std::uint32_t>(event.data.u64);
      eventfd_t rung = 0;
      switch (static_cast<Source>(event.data.u64 >> 32U)) {
        case Source::alarm: syscall(SYS_read, alarm_.fd(), &rung, sizeof rung); break;
        case Source::listener: accept_all(); break;
        case Source::inbound: inbound_.at(static_cast<int>(key)).read_socket(); break;
        case Source::outbound: dead.push_back(key); break;
      }
    }
    if (!dead.empty()) {
      // A link or a ring of theirs may have come after the events were gathered.
      accept_all();
      for (auto& [fd, link] : inbound_) link.read_socket();
    }
    if (thorough || !dead.empty()) read(PacketRing::everything, visit);
    drop_ended(visit);
    return dead;
  }

  /// Call it for each process that `attend` found dead, once nothing points to its link.
  void forget(std::uint32_t member) {
    const OutboundLink* link = &outbound_.at(member);
    unwatch(link->fd());
    std::erase_if(by_block_, [link](const auto& entry) { return entry.second == link; });
    latest_ = {};
    outbound_.erase(member);
  }

  /// True if there is nothing to read.
  bool ask(Attention attention) {
    bool quiet = true;
    for (auto& [fd, link] : inbound_) quiet &= link.ask(attention);
    return quiet;
  }

  /// Until there is something to attend to. -1 is for ever.
  void sleep(int milliseconds) const {
    epoll_event event{};
    epoll_wait(events_.fd(), &event, 1, milliseconds);
  }

  void wake() const {
    const eventfd_t once = 1;
    syscall(SYS_write, alarm_.fd(), &once, sizeof once);
  }

  /// The errno of the latest link that could not be taken in, or 0.
  int take_failure() { return std::exchange(failure_, 0); }

 private:
  enum class Source : std::uint8_t { alarm, listener, inbound, outbound };

  void watch(int fd, std::uint32_t events, Source source, std::uint32_t key) const {
    epoll_event event{events, {.u64 = static_cast<std::uint64_t>(source) << 32U | key}};
    epoll_ctl(events_.fd(), EPOLL_CTL_ADD, fd, &event);
  }

  /// Closing is not enough while a child that is about to exec holds a copy.
  void unwatch(int fd) const { epoll_ctl(events_.fd(), EPOLL_CTL_DEL, fd, nullptr); }

  [[nodiscard]] File accept_one() const {
    return File{static_cast<int>(
        syscall(SYS_accept4, listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK))};
  }

  void accept_all() {
    while (File socket = accept_one()) {
      const int fd = socket.fd();
      watch(fd, EPOLLIN, Source::inbound, static_cast<std::uint32_t>(fd));
      inbound_.emplace(fd, InboundLink{std::move(socket)}).first->second.read_socket();
    }
    if (errno != EMFILE && errno != ENFILE) return;
    // Left waiting, the peer would take us for slow, and wait for ever too.
    const int code = errno;
    spare_ = {};
    if (accept_one()) failure_ = code;
    spare_ = File{eventfd(0, EFD_CLOEXEC)};
  }

  template <class Visit>
  void drop_ended(Visit visit) {
    for (auto entry = inbound_.begin(); entry != inbound_.end();) {
      InboundLink& link = entry->second;
      if (!link.ended()) {
        ++entry;
        continue;
      }
      link.read(PacketRing::everything, visit);
      if (link.failure() != 0) failure_ = link.failure();
      unwatch(link.fd());
      entry = inbound_.erase(entry);
    }
  }

  MeetingPlace& place_;
  File events_;
  File alarm_;
  File listener_;
  File spare_{eventfd(0, EFD_CLOEXEC)};
  std::map<int, InboundLink> inbound_;
  std::unordered_map<std::uint32_t, OutboundLink> outbound_;
  std::unordered_map<std::uint32_t, OutboundLink*> by_block_;
  std::pair<std::uint32_t, OutboundLink*> latest_;
  std::vector<epoll_event> ready_;
  int failure_ = 0;
};

}  // namespace verbsim::detail::shared
