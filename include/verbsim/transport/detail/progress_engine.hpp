#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <deque>
#include <memory>
#include <numeric>
#include <string_view>
#include <unordered_map>
#include <vector>
#include <verbsim/transport/detail/peer.hpp>
#include <verbsim/transport/detail/shared_state.hpp>

namespace verbsim::transport::detail {

/// Hands letters, completions, events and timers to the peers that they concern.
class ProgressEngine {
 public:
  ProgressEngine(const Device& device, SideChannel& channel, const EndpointOptions& options,
                 Journal& journal)
      : device_(&device), shared_(device, channel, options, journal), queues_(*shared_.queues) {
    fill_srq();
    for (std::size_t index = 0; index < options.peers.size(); ++index) {
      peers_.emplace_back(shared_, index);
      index_of_rank_[options.peers[index]] = index;
    }
    is_due_.resize(peers_.size());
    channel.on_arrival([&backend = shared_.backend] { backend.wake(); });
  }
  ProgressEngine(const ProgressEngine&) = delete;
  ProgressEngine& operator=(const ProgressEngine&) = delete;
  ~ProgressEngine() { shared_.side_channel.on_arrival({}); }

  SharedState& shared() { return shared_; }
  std::deque<Peer>& peers() { return peers_; }

  Peer& peer(Rank rank) { return peers_[index_of(rank)]; }
  /// Also marks the peer as due for attention, for callers that change it.
  Peer& touch(Rank rank) { return touch_index(index_of(rank)); }

  /// Does what can be done without polling.
  void tend() {
    guarded([&] { tend_due(); });
  }

  /// Waits for news until `deadline`, and acts on it.
  void step(Duration deadline) {
    guarded([&] {
      read_letters();
      const bool busy = !due_.empty() || backlog_;
      tend_due();
      if (!busy) await(std::min(deadline, next_timer_));
      read_letters();
      poll();
      tend_due();
    });
  }

  /// Throws when nothing has been delivered or acknowledged for the endpoint's timeout.
  template <class Done>
  void step_until(std::string_view waiting_for, Rank from, Done done) {
    std::uint64_t headway = unlimited;
    Duration deadline{};
    while (!done()) {
      const Duration now = shared_.backend.now();
      if (std::exchange(headway, shared_.headway) != shared_.headway) {
        deadline = verbsim::detail::later_by(now, shared_.options.timeout);
      } else if (now >= deadline) {
        throw shared_.error(
            ETIMEDOUT,
            fmt::format("waited {} for {} from {}, and nothing moved",
                        verbsim::detail::duration_text(shared_.options.timeout), waiting_for,
                        from == any_source ? "any rank" : fmt::format("rank {}", from)));
      }
      step(deadline);
    }
  }

 private:
  /// A failure is thrown by the next step, so that messages which came before it can be received.
  template <class Work>
  void guarded(Work work) {
    if (shared_.fatal) throw Error{*shared_.fatal};
    try {
      work();
    } catch (const Error& error) {
      shared_.journal.evidence.add(error, shared_.where);
      if (!shared_.fatal) shared_.fatal = error;
    }
    if (shared_.fatal) collect_aftermath();
  }

  /// The first error seen is often only a flush, so the rest is gathered before giving up.
  void collect_aftermath() {
    const Duration deadline = shared_.backend.now() + std::chrono::milliseconds{20};
    Evidence& evidence = shared_.journal.evidence;
    do {
      const bool event =
          shared_.backend
              .wait({.event = device_->native(), .completion = queues_.cq.native()}, deadline)
              .event;
      const Polled polled = queues_.cq.poll(batch_);
      for (const Completion& completion : polled) {
        const bool receive = RequestId::unpack(completion.id()).use == RequestId::Use::receive;
        if (!completion.ok() && !closed_by_choice(completion.qp_number()))
          evidence.add(completion, receive ? Queue::receive : Queue::send, shared_.where);
      }
      if (const auto next = event && polled.empty() ? device_->next_event() : std::nullopt) {
        if (!closed_by_choice(next->qp_number)) evidence.add(next->type, shared_.where);
      }
    } while (shared_.backend.now() < deadline);
  }

  [[nodiscard]] std::size_t index_of(Rank rank) const {
    const auto found = index_of_rank_.find(rank);
    if (found != index_of_rank_.end()) return found->second;
    throw std::invalid_argument(fmt::format("rank {} is not a peer of {}", rank, shared_.where));
  }

  Peer& touch_index(std::size_t index) {
    if (!is_due_[index]) due_.push_back(index);
    is_due_[index] = true;
    return peers_[index];
  }

  Peer* touch_qp(std::uint32_t number) {
    const auto found = shared_.peer_of_qp.find(number);
    return found != shared_.peer_of_qp.end() ? &touch_index(found->second) : nullptr;
  }

  bool closed_by_choice(std::uint32_t qp) {
    Peer* peer = touch_qp(qp);
    return peer != nullptr && peer->connection().expects_flushes();
  }

  void await(Duration deadline) {
    if (!shared_.backend
             .wait({.event = device_->native(), .completion = queues_.cq.native()}, deadline)
             .event)
      return;
    // Completions first: they came before the event that follows from them.
    do {
      poll();
    } while (backlog_ && !shared_.fatal);
    if (const auto event = device_->next_event()) take(*event);
  }

  void take(const AsyncEvent& event) {
    Peer* peer = touch_qp(event.qp_number);
    if (event.type == IBV_EVENT_COMM_EST) return;
    if (!closed_by_choice(event.qp_number)) shared_.journal.evidence.add(event.type, shared_.where);
    if (event.type == IBV_EVENT_CQ_ERR && event.object == queues_.cq.native()) overran();
    if (event.type == IBV_EVENT_PORT_ERR || event.type == IBV_EVENT_GID_CHANGE)
      reconsider_path(event);
    if (event.type == IBV_EVENT_DEVICE_FATAL) lost_adapter();
    if (peer == nullptr) return;
    if (event.type == IBV_EVENT_QP_LAST_WQE_REACHED) peer->connection().link().last_wqe_reached();
    peer->connection().broke(fmt::format("its QP raised {}", name(event.type)));
  }

  /// Nothing else can move until the adapter is back, so this waits for it.
  void lost_adapter() {
    const std::string what = fmt::format("lost its adapter {}", device_->name());
    if (!shared_.options.recovery.reconnect) {
      shared_.fatal = shared_.error(EIO, what, "Open the device again, and make a new endpoint.");
      return;
    }
    break_all("it " + what);
    for (Peer& peer : peers_) peer.connection().forget_link();
    shared_.peer_of_qp.clear();
    for (Backoff backoff{shared_.options.backoff}; !reopen_device();) {
      const auto retry_at = backoff.failed(device_->now());
      if (retry_at) {
        device_->sleep_for(*retry_at - device_->now());
        continue;
      }
      shared_.fatal = shared_.error(
          EIO,
          fmt::format("{}, which was not back after {}", what,
                      verbsim::detail::duration_text(device_->now() - backoff.failing_since())));
      // There may be no buffers now.
      for (Peer& peer : peers_) peer.connection().end(*shared_.fatal);
      return;
    }
    fill_srq();
    shared_.journal.did("opened the adapter again");
  }

  bool reopen_device() {
    try {
      auto fresh = std::make_unique<Device>(device_->reopen());
      queues_.move_to(*fresh);
      shared_.paths.move_to(*fresh);
      device_ = (reopened_ = std::move(fresh)).get();
      return true;
    } catch (const Error& refusal) {
      shared_.journal.evidence.add(refusal, shared_.where);
      return false;
    }
  }

  void overran() {
    const std::string what = fmt::format("overran its CQ of {} entries", queues_.cq.capacity());
    if (!shared_.options.recovery.reconnect) {
      shared_.fatal = shared_.error(EOVERFLOW, what);
      return;
    }
    break_all("it " + what);
    queues_.replace_cq(*device_);
    fill_srq();
    shared_.journal.did("replaced the CQ that overran");
  }

  /// With no other port, the adapter's retries may still outlast an outage. A lost GID is for good,
  /// and on UC and UD no completion would ever say so.
  void reconsider_path(const AsyncEvent& event) {
    const Port& port = shared_.paths.current();
    if (!shared_.options.recovery.reconnect || event.port != port.number) return;
    if (event.type == IBV_EVENT_PORT_ERR ? shared_.paths.has_another_port() : port.ethernet)
      break_all(fmt::format("port {} raised {}", port.number, name(event.type)));
  }

  void break_all(const std::string& how) {
    for (std::size_t index = 0; index < peers_.size(); ++index)
      touch_index(index).connection().broke(how);
  }

  void read_letters() {
    while (const auto letter = shared_.side_channel.receive()) {
      Handshake handshake;
      if (letter->bytes.size() != sizeof handshake || !index_of_rank_.contains(letter->from)) {
        throw shared_.error(
            EPROTO, fmt::format("got a letter that it cannot use from rank {}", letter->from),
            "Ranks must list each other as peers, and run the same release.");
      }
      std::memcpy(&handshake, letter->bytes.data(), sizeof handshake);
      touch(letter->from).take(handshake);
    }
  }

  void poll() {
    const Polled polled = queues_.cq.poll(batch_);
    if (polled.failed) throw Error{{.call = "ibv_poll_cq", .code = EIO}};
    backlog_ = polled.size() == batch_.size();
    for (const Completion& completion : polled) {
      if (Peer* peer = touch_qp(completion.qp_number())) peer->completed(completion);
      const RequestId id = RequestId::unpack(completion.id());
      if (queues_.srq && id.use == RequestId::Use::receive) free_srq_slots_.push_back(id.slot);
    }
    if (!shared_.fatal) replenish_srq();
  }

  void fill_srq() {
    free_srq_slots_.resize(queues_.srq ? queues_.receive_count : 0);
    std::iota(free_srq_slots_.begin(), free_srq_slots_.end(), 0);
    replenish_srq();
  }

  /// What the SRQ refuses is offered again at the next poll.
  void replenish_srq() {
    // Negotiation may put any peer on UD, and the buffers serve them all.
    const ibv_qp_type type = shared_.options.recovery.negotiate ? IBV_QPT_UD : queues_.qp_type;
    for (; !free_srq_slots_.empty(); free_srq_slots_.pop_front()) {
      const Posted posted =
          queues_.srq.value().post(queues_.receive(free_srq_slots_.front(), type));
      if (posted) continue;
      const Error refusal{{.call = "ibv_post_srq_recv", .code = posted.error}};
      if (!shared_.options.recovery.reconnect) throw Error{refusal};
      shared_.journal.evidence.add(refusal, shared_.where);
      next_timer_ = std::min(next_timer_, shared_.backend.now() + shared_.options.backoff.first);
      return;
    }
  }

  void tend_due() {
    const Duration now = shared_.backend.now();
    if (now >= next_timer_) {
      next_timer_ = forever;
      for (std::size_t index = 0; index < peers_.size(); ++index) touch_index(index);
    }
    for (const std::size_t index : due_) {
      is_due_[index] = false;
      next_timer_ = std::min(next_timer_, peers_[index].tend(now));
    }
    due_.clear();
    if (!shared_.matcher.awaits(any_source)) return;
    // Every peer is awaited then, but need not hear of it unless the wait is long.
    next_timer_ = std::min(next_timer_, now + Peer::first_probe);
    if (shared_.options.recovery.credits) lend_to_the_starved(now);
  }

  /// A receive from any source may be waiting for any sender that is out of credits.
  void lend_to_the_starved(Duration now) {
    const Matcher& matcher = shared_.matcher;

    for (std::size_t tried = 0; tried < peers_.size() && shared_.overdrafts < matcher.posted();
         ++tried) {
      Peer& peer = peers_[next_borrower_++ % peers_.size()];
      if (peer.inbox().starved()) next_timer_ = std::min(next_timer_, peer.tend(now));
    }
  }

  const Device* device_;
  std::unique_ptr<Device> reopened_;
  SharedState shared_;
  Queues& queues_;
  std::deque<Peer> peers_;
  std::unordered_map<Rank, std::size_t> index_of_rank_;
  std::vector<std::size_t> due_;
  std::vector<bool> is_due_;
  std::deque<std::uint64_t> free_srq_slots_;
  Duration next_timer_ = forever;
  std::size_t next_borrower_ = 0;
  bool backlog_ = false;
  std::array<Completion, 64> batch_{};
};

}  // namespace verbsim::transport::detail
