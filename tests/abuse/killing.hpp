// Eight processes talk, each to each, while one after another is killed and replaced.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <random>

#include "abuse/common.hpp"

namespace abuse {

inline constexpr std::size_t seats = 8;

/// A QP that one occupant of a seat has made for one occupant of another. One word, as its writer
/// may die at any moment.
struct Offer {
  std::uint32_t qp : 24;
  std::uint32_t connected : 8;
  std::uint16_t from;
  std::uint16_t to;
};

struct Table {
  template <class T>
  using ForEachPair = std::array<std::array<std::atomic<T>, seats>, seats>;

  std::array<std::atomic<std::uint16_t>, seats> occupants;
  ForEachPair<Offer> offers;
  ForEachPair<std::uint64_t> received;
  std::atomic<std::uint64_t> failed_sends;
  std::atomic<bool> over;
};

class Talker {
 public:
  Talker(Table& table, std::size_t seat, std::uint16_t self)
      : table_(table), seat_(seat), self_(self) {}

  void run() {
    while (!table_.over) {
      for (std::size_t peer = 0; peer < seats; ++peer) {
        if (peer != seat_) tend(peer);
      }
      std::array<Completion, 16> batch;
      for (const Completion& done : cq_.poll(batch)) take(done);
      sched_yield();
    }
    // Two sockets for each peer, and a few more. Those of the dead must not pile up.
    require(std::distance(std::filesystem::directory_iterator{"/proc/self/fd"}, {}) < 64,
            "descriptors have leaked");
  }

 private:
  static constexpr std::size_t longest = 20 * KiB;
  static constexpr std::uint64_t is_send = 1U << 8U;

  struct Link {
    std::optional<QueuePair<Rc>> qp;
    std::uint16_t peer = 0;
    bool connected = false;
    bool sending = false;
    bool broken = false;
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  /// The next message from one occupant to another.
  static std::vector<std::uint64_t> message(std::uint64_t from, std::uint64_t to,
                                            std::uint64_t number) {
    std::uint64_t word = (from << 48U | to << 32U | number) * 0x9e3779b97f4a7c15U;
    std::vector<std::uint64_t> words(1 + (word >> 40U) % (number % 4 == 0 ? longest / 8 : 32));
    for (std::uint64_t& one : words) one = word += 0xc2b2ae3d27d4eb4fU;
    return words;
  }

  [[nodiscard]] Slice buffer(std::size_t peer, bool outgoing) const {
    return memory_.slice((2 * peer + (outgoing ? 1 : 0)) * longest, longest);
  }

  void tend(std::size_t peer) {
    Link& link = links_.at(peer);
    const std::uint16_t occupant = table_.occupants.at(peer);
    // A send to the dead must first end by itself.
    if (link.peer != occupant && !link.sending) {
      link = {.qp = QueuePair<Rc>{pd_, cq_, {.first_psn = 0}}, .peer = occupant};
      offer(peer);
    }
    require(!link.broken || link.peer != occupant || table_.over, "a live peer's QP failed");
    const Offer theirs = table_.offers.at(peer).at(seat_);
    if (theirs.from != link.peer || theirs.to != self_) return;
    if (!link.connected) {
      connect_by_number(*link.qp, theirs.qp);
      require(bool{link.qp->post(Receive{buffer(peer, false), peer})}, "a receive was refused");
      link.connected = true;
      offer(peer);
    }
    if (theirs.connected != 0 && !link.sending && !link.broken) send(peer);
  }

  void offer(std::size_t peer) {
    const Link& link = links_.at(peer);
    table_.offers.at(seat_).at(peer) =
        Offer{link.qp->number() & 0xffffffU, link.connected ? 1U : 0U, self_, link.peer};
  }

  void send(std::size_t peer) {
    Link& link = links_.at(peer);
    const std::vector<std::uint64_t> words = message(self_, link.peer, link.sent++);
    const Slice from = buffer(peer, true).slice(0, words.size() * 8);
    std::memcpy(from.data(), words.data(), from.size());
    require(bool{link.qp->post(Send{from, peer | is_send})}, "a send was refused");
    link.sending = true;
  }

  void take(const Completion& done) {
    const std::size_t peer = done.id() % is_send;
    Link& link = links_.at(peer);
    if (done.qp_number() != link.qp->number()) return;
    if (done.id() >= is_send) link.sending = false;
    if (!done.ok()) {
      if (done.status() == IBV_WC_RETRY_EXC_ERR) ++table_.failed_sends;
      link.broken = true;
    } else if (done.id() < is_send) {
      const std::vector<std::uint64_t> due = message(link.peer, self_, link.received++);
      require(done.success()->bytes == due.size() * 8 &&
                  std::memcmp(buffer(peer, false).data(), due.data(), due.size() * 8) == 0,
              "a wrong byte was delivered");
      ++table_.received.at(seat_).at(peer);
      require(bool{link.qp->post(Receive{buffer(peer, false), peer})}, "a receive was refused");
    }
  }

  Table& table_;
  std::size_t seat_;
  std::uint16_t self_;
  Device device_;
  ProtectionDomain pd_{device_};
  CompletionQueue cq_{device_, 256};
  Region<> memory_{pd_, 2 * seats* longest};
  std::array<Link, seats> links_;
};

/// Until each has had a new message from each.
inline void await_talk(const Table& table, const std::array<pid_t, seats>& children) {
  for (std::size_t pair = 0; pair < seats * seats; ++pair) {
    if (pair / seats == pair % seats) continue;
    const std::atomic<std::uint64_t>& count = table.received.at(pair / seats).at(pair % seats);
    await("a survivor hangs", [&, before = count.load()] {
      for (const pid_t child : children)
        require(waitpid(child, nullptr, WNOHANG) == 0, "a survivor ended");
      return count != before;
    });
  }
}

inline void kill_at_random(std::uint64_t rounds) {
  auto& table = make_shared_between_processes<Table>();
  std::array<pid_t, seats> children{};
  std::uint16_t born = 0;
  const auto start = [&](std::size_t seat) {
    children.at(seat) = in_a_child(
        [&, self = table.occupants.at(seat).load()] { Talker{table, seat, self}.run(); });
  };
  for (auto& occupant : table.occupants) occupant = ++born;
  for (std::size_t seat = 0; seat < seats; ++seat) start(seat);
  std::mt19937_64 random{rounds};
  for (std::uint64_t round = 0; round < rounds; ++round) {
    // In the rounds between, the victim or its peers may still be starting up.
    if (round % 8 == 0) await_talk(table, children);
    std::this_thread::sleep_for(1us * (random() % 10'000));
    const std::size_t victim = random() % seats;
    // First, so that no survivor meets a dead peer that the table shows alive.
    table.occupants.at(victim) = ++born;
    ::kill(children.at(victim), SIGKILL);
    require(status_of(children.at(victim)) == SIGKILL, "a survivor ended");
    start(victim);
  }
  await_talk(table, children);
  table.over = true;
  for (const pid_t child : children) require(status_of(child) == 0, "a survivor ended badly");
  require(table.failed_sends > 0, "no send ever met a dead peer");
  fmt::print("{} were killed, and {} sends ran out of retries\n", rounds,
             table.failed_sends.load());
}

}  // namespace abuse
