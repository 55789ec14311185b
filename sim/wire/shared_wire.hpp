#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>
#include <verbsim/fabric/detail/forwarding.hpp>
#include <verbsim/fabric/detail/node.hpp>
#include "wire/early_packets.hpp"
#include "wire/gateway_client.hpp"
#include "wire/held_ack.hpp"
#include "wire/held_packets.hpp"
#include "wire/outbox.hpp"
#include "wire/peers.hpp"
#include "wire/real_time_timeouts.hpp"
#include "wire/shaper.hpp"
#include "wire/shared_registry.hpp"
#include "wire/traffic_counter.hpp"
#include "wire/wire_options.hpp"

namespace verbsim::detail::shared {

/// Between processes, timing decides how QPs' packets interleave, and a QP's requests with its
/// responses and retransmissions. A QP's place in its block of numbers is the same in every run.
inline std::uint32_t stream_of(const Packet& packet) {
  if (packet.source_qp / block_size == packet.destination_qp / block_size) return 0;
  return packet.source_qp % block_size * 4 + (is_request(packet.operation) ? 1 : 3) +
         (packet.retransmitted ? 1 : 0);
}

/// The wire between processes, with this process's node at its end. Each process runs the engine
/// for its own objects and shares only packets, so none can leave another's state half changed.
class SharedWire final : private sim::Carrier, private Egress {
 public:
  SharedWire(WireOptions options, model::Cluster& cluster, TraceLog& trace)
      : options_(std::move(options)),
        place_(options_.host, options_.first_block, has_srd(options_.profile)),
        timeouts_(options_.time_scale,
                  [this](const sim::Unanswered& sender, std::uint64_t ticket) {
                    return progress_of(sender, ticket);
                  }),
        forwarding_(cluster),
        node_(options_.profile, options_.host, options_.adapters, {this, &registry_, &timeouts_},
              place_, cluster, trace) {
    forwarding_.set_filter(options_.filter);
  }

  Node& node() { return node_; }
  [[nodiscard]] FabricState& fabric() const { return *options_.fabric; }
  /// Null before `join`, and after `abandon`.
  Peers* peers() { return peers_ ? &*peers_ : nullptr; }

  /// Throws std::system_error.
  void join(File meeting_place) {
    place_.enter(std::move(meeting_place));
    peers_.emplace(place_);
    try {
      options_.fabric->join(place_.member());
    } catch (const std::system_error&) {
      abandon();
      throw;
    }
    traffic_.find_counters();
    registry_.is_on_the_fabric = true;
    node_.adapter.memory().number_keys_for(place_.member());
  }

  /// For a forked child, whose copies must not keep its parent's links open.
  void abandon() {
    peers_.reset();
    registry_.is_on_the_fabric = false;
    place_.leave();
  }

  /// Returns how many packets it found.
  [[gnu::hot, gnu::flatten, gnu::noinline]] std::size_t receive(std::size_t most_a_link) {
    return peers_ ? peers_->read(most_a_link, arrival()) : 0;
  }

  [[nodiscard]] std::uint64_t writes_landed() const { return writes_landed_; }
  /// Whether a write has gone out since the last one came in.
  [[nodiscard]] bool wrote_last() const { return wrote_last_; }

  /// New links, deaths and timers.
  [[gnu::noinline]] void attend() {
    const bool due = next_deadline() <= now();
    // A timer may fire only when all that its peer has answered so far is in.
    const auto dead = peers_ ? peers_->attend(due, arrival()) : std::vector<std::uint32_t>{};
    // A process that a rule ends has first written that rule's change, which may cut its link.
    if (fabric().has_news() || fabric().due() <= now()) fabric().catch_up();
    finish();
    for (const std::uint32_t member : dead) peers_->forget(member);
    for (const std::uint32_t member : dead) node_.handshake.peer_gone(member * block_size, false);
    if (const int code = peers_ ? peers_->take_failure() : 0) {
      node_.adapter.state().note(Traced::refusal, 0, "a link from another process",
                                 std::generic_category().message(code));
    }
    if (!due) return;
    if (trim_at_ <= now()) trim_rings();
    release_held();
    land_those_due(now());
    finish();
    node_.expire();
  }

  [[nodiscard]] Duration next_deadline() const {
    return earliest(node_.next_deadline(), trim_at_, fabric().due(), put_off_until_,
                    held_.next_time());
  }

  /// Whether the next deadline must be kept to well within a millisecond.
  [[nodiscard]] bool has_put_off_work() const { return put_off_until_ != forever; }

  /// At exit. What a slow link or a pause holds up is then left to its receiver.
  void flush() {
    if (shaper_.has_packets()) drain_shaper(true);
  }

  /// Call after anything that may have sent packets.
  void finish() {
    if (!outbox_.own.empty() || !outbox_.unreached.empty() || paces) loop_back();
    if (put_off_until_ != forever || next_put_off_work() != forever) [[unlikely]]
      announce_put_off_work();
    if (options_.on_bytes) [[unlikely]]
      report_bytes();
    if (outbox_.ring_doorbells()) trim_rings();
  }

 private:
  [[gnu::noinline]] void trim_rings() {
    constexpr Duration next_try = std::chrono::milliseconds{50};
    trim_at_ = !peers_ || peers_->release_idle_rings(now()) ? forever : now() + next_try;
  }

  [[gnu::noinline]] void loop_back() {
    if (gateway_.next_try() <= now()) {
      for (const std::uint32_t qp : gateway_.release(now())) node_.adapter.resume(qp);
      paces = shaper_.has_packets() || gateway_.is_pacing();
    }
    while (!outbox_.own.empty() || !outbox_.unreached.empty() || shaper_.next_try() <= now()) {
      if (shaper_.next_try() <= now()) {
        drain_shaper(false);
        continue;
      }
      if (outbox_.own.empty()) {
        node_.handshake.peer_gone(outbox_.unreached.extract(outbox_.unreached.begin()).value(),
                                  true);
        continue;
      }
      std::swap(landing_, outbox_.own.front());
      outbox_.own.pop_front();
      if (!puts_off(landing_.view(), landing_.condition)) land(landing_.view(), landing_.condition);
    }
  }

  void drain_shaper(bool is_exiting) {
    shaper_.drain(
        [&](const Packet& packet, Condition condition) {
          const std::uint64_t ticket = outbox_.carry(packet, condition);
          if (!is_request(packet.operation)) return;
          timeouts_.note_late_ticket(packet.source_qp, ticket);
          if (!is_exiting) node_.adapter.resume(packet.source_qp);
        },
        is_exiting);
    paces = shaper_.has_packets() || gateway_.is_pacing();
  }

  [[nodiscard]] bool has_late_reads() const override { return forwarding_.has_late_reads(); }

  bool has_room(int /*host*/, std::uint8_t port_index, std::uint32_t qp) override {
    if (gateway_.is_pacing() && !node_.adapter.state().find_qp(qp)->traits().reliable) {
      gateway_.hold(qp);
      return false;
    }
    return shaper_.has_room(port_index, qp);
  }

  [[nodiscard]] Duration next_put_off_work() const {
    return earliest(shaper_.next_try(), node_.adapter.next_deferral(), early_.next_time(),
                    gateway_.next_try());
  }

  /// A peer that sees this process late with that work then waits, as for one that does not read.
  [[gnu::noinline]] void announce_put_off_work() {
    put_off_until_ = next_put_off_work();
    if (peers_) {
      peers_->put_off_until(put_off_until_ != forever ? put_off_until_ + options_.origin
                                                      : Duration{});
    }
  }

  /// Keeps a packet that a slow link has yet to deliver.
  bool puts_off(const Packet& packet, Condition condition) {
    return early_.may_keep(packet) && keep_if_early(packet, condition);
  }

  [[gnu::noinline]] bool keep_if_early(const Packet& packet, Condition condition) {
    // Its sender may have read the clock after this process last did.
    const Duration time = std::chrono::steady_clock::now().time_since_epoch() - options_.origin;
    land_those_due(time);
    return early_.keep(packet, condition, packet.not_before - options_.origin, time);
  }

  void land_those_due(Duration time) {
    early_.release(time, [this](const Packet& packet, Condition condition) {
      // The rules have already judged what this process sent to itself.
      is_own(packet.source, packet.source_qp) ? land(packet, condition) : arrive(packet, condition);
    });
  }

  [[nodiscard]] bool is_remote(int host) const { return gateway_.is_remote(host); }
  [[nodiscard]] bool is_own(int host, std::uint32_t qp) const {
    return registry_.owns(qp) && !is_remote(host);
  }

  [[nodiscard]] Duration now() const { return node_.adapter.state().now; }

  [[gnu::noinline]] void report_bytes() {
    const ByteCounts bytes = traffic_.take_bytes();
    if (peers_ && (bytes.sent | bytes.received) != 0) options_.on_bytes(bytes);
  }

  PeerProgress progress_of(const sim::Unanswered& sender, std::uint64_t ticket) {
    const std::uint32_t qp = sender.destination_qp;
    if (shaper_.meets_pause(sender)) return PeerProgress::dead;
    if (shaper_.has_delayed(sender, timeouts_.first_check(sender.timeout)))
      return PeerProgress::behind;
    // Another machine's connection manager is its kernel's, or its gateway's.
    if (options_.udp != nullptr && qp < block_size && sender.route.host == no_host)
      return PeerProgress::caught_up;
    if (is_remote(sender.route.host)) return inquire(sender);
    if (const auto progress =
            peers_ ? peers_->progress_of(qp, ticket, now() + options_.origin) : std::nullopt) {
      // Behind a dead link, it makes no difference that the peer is stopped.
      const bool cut_off = progress == PeerProgress::behind && sender.route.host != no_host &&
                           sender.waited >= sender.timeout &&
                           forwarding_.is_cut(options_.host, sender.route, now());
      return cut_off ? PeerProgress::dead : *progress;
    }
    // A packet that a rule holds back has not yet opened its link.
    return registry_.owns(qp) || !held_.empty() ? PeerProgress::caught_up : PeerProgress::dead;
  }

  PeerProgress inquire(const sim::Unanswered& sender) {
    if (gateway_.is_answered(sender, now())) return PeerProgress::caught_up;
    const bool may_ask =
        !forwarding_.is_cut(options_.host, sender.route, now()) &&
        outbox_.carry(GatewayClient::inquiry_for(sender, now()), Condition::inquiry) != 0;
    return may_ask ? PeerProgress::asked : PeerProgress::dead;
  }

  [[nodiscard]] model::Transit transit_of(const Packet& packet) const {
    const auto qp_at = [this](int host, std::uint32_t number) {
      return host == options_.host ? node_.adapter.view_of_qp(number) : std::nullopt;
    };
    return {packet, now(), qp_at(packet.source, packet.source_qp),
            qp_at(packet.route.host, packet.destination_qp)};
  }

  static bool ends_silent_write(const Packet& packet) {
    return packet.operation == Operation::write && packet.last && !packet.has_immediate;
  }

  [[gnu::hot, gnu::flatten]] std::uint64_t transmit(const Packet& packet) override {
    wrote_last_ |= ends_silent_write(packet);
    const bool clear = held_.empty() && stalled_until_ <= now() && !shaper_.is_active() &&
                       forwarding_.is_clear(packet, now());
    // A recording has already seen the ACK.
    if (ack_.takes(packet, clear && node_.adapter.state().trace->tap() == nullptr,
                   AckSender{*this}))
      return 0;
    return clear ? transmit_fast(packet) : forward(packet);
  }

  std::uint64_t transmit_fast(const Packet& packet) {
    traffic_.depart_fast(packet);
    return outbox_.carry(packet, Condition::intact);
  }

  struct AckSender {
    SharedWire& wire;
    [[gnu::noinline, gnu::flatten]] void operator()(const Packet& ack) const {
      wire.transmit_fast(ack);
    }
  };

  [[gnu::noinline]] std::uint64_t forward(const Packet& packet) {
    traffic_.depart(packet);
    return forwarding_.send(transit_of(packet), *this);
  }

  void stall(const Packet& /*packet*/, Duration span) override {
    stalled_until_ = later_by(std::max(stalled_until_, now()), span);
  }

  std::uint64_t lose(const Packet& packet, std::string_view reason) override {
    outbox_.drop(packet, std::string{reason});
    if (packet.route.host == no_host) return 0;
    timeouts_.note_loss(packet.source_qp);
    return report_loss(packet);
  }

  /// Times here are those of departure. To its peer, an overtaken packet is as good as lost, so the
  /// waits that follow are scaled. The detour keeps its proportion to them, but stays long enough
  /// for the packet to be overtaken.
  Duration time_for(const Packet& packet, Duration detour) override {
    constexpr Duration shortest = std::chrono::microseconds{5};
    if (detour != Duration{} && timeouts_.is_scaled()) {
      timeouts_.note_loss(packet.source_qp);
      report_loss(packet);
      detour = std::max(timeouts_.first_check(detour), std::min(detour, shortest));
    }
    return later_by(stalled_until_, detour);
  }

  std::uint64_t launch(const Packet& packet, Condition condition, Duration departure) override {
    if (condition == Condition::corrupted) timeouts_.note_loss(packet.source_qp);
    if (condition == Condition::receiver_not_ready) timeouts_.note_rnr_nak(packet.source_qp);
    release_held();
    if (departure <= now()) return depart(packet, condition);
    held_.hold(departure, packet, condition);
    return 0;
  }

  std::uint64_t depart(const Packet& packet, Condition condition) {
    if (!shaper_.is_active() || !peers_ || !shaper_.takes(packet))
      return outbox_.carry(packet, condition);
    shaper_.push(packet, condition);
    paces = true;
    return 0;
  }

  void release_held() {
    held_.release(now(), [this](const Packet& packet, Condition condition) {
      const std::uint64_t ticket = depart(packet, condition);
      if (is_request(packet.operation)) timeouts_.note_late_ticket(packet.source_qp, ticket);
    });
  }

  std::uint64_t report_loss(Packet packet) {
    packet.payload = {};
    return is_reliable(packet.transport) || packet.operation == Operation::management
               ? outbox_.carry(packet, Condition::lost)
               : 0;
  }

  struct Arrival {
    SharedWire& wire;
    void operator()(const Packet& packet, Condition condition) const {
      if (wire.is_remote(packet.source)) [[unlikely]] {
        wire.arrive_from_gateway(packet, condition);
      } else if (!wire.puts_off(packet, condition)) {
        wire.arrive(packet, condition);
      }
    }
    void begin_batch() const { wire.ack_.begin_batch(); }
    void end_batch() const { wire.ack_.end_batch(AckSender{wire}); }
  };
  Arrival arrival() { return {*this}; }

  /// No process here has traced or counted it, and it lacks what is not on a real wire.
  [[gnu::noinline]] void arrive_from_gateway(Packet packet, Condition condition) {
    const sim::AdapterState& adapter = node_.adapter.state();
    const sim::Qp* qp = adapter.find_qp(packet.destination_qp);
    if (condition == Condition::inquiry) {
      if (qp != nullptr) gateway_.take_answer(packet);
      return;
    }
    if (qp != nullptr && qp->traits().connected) packet.source_qp = qp->attr.dest_qp_num;
    // The peer's limit is unknown, and the checker must not take it for 0.
    if (!is_request(packet.operation)) packet.read_depth = UINT8_MAX;
    adapter.trace->mark({now(), packet.source, packet.source_qp, Traced::packet,
                         operation_name(packet.operation), packet.psn, packet.payload.size()},
                        &packet);
    outbox_.count_foreign();
    shaper_.admit(packet);
    if (!puts_off(packet, condition)) arrive(packet, condition);
  }

  /// From another process, which knows nothing of this one's rules.
  void arrive(const Packet& packet, Condition condition) {
    if (ends_silent_write(packet)) {
      ++writes_landed_;
      wrote_last_ = false;
    }
    if (condition == Condition::intact && packet.route.host == options_.host &&
        forwarding_.is_clear(packet, now())) {
      traffic_.arrive(packet);
      node_.receive(packet);
    } else {
      arrive_judged(packet, condition);
    }
  }

  [[gnu::noinline]] void arrive_judged(const Packet& packet, Condition condition) {
    const std::string_view barred =
        condition != Condition::lost ? forwarding_.bars(transit_of(packet)) : "";
    if (barred.empty()) {
      land(packet, condition);
      return;
    }
    node_.adapter.state().drop(packet, std::string{barred});
    timeouts_.note_loss(packet.destination_qp);
    if (is_remote(packet.source)) return;
    Packet back = packet;
    std::swap(back.source_qp, back.destination_qp);
    report_loss(back);
  }

  void land(const Packet& packet, Condition condition) {
    const bool damaged = condition == Condition::corrupted || condition == Condition::lost;
    if (damaged) timeouts_.note_loss(packet.destination_qp);
    if (damaged || packet.route.host == options_.host) {
      if (!damaged) traffic_.arrive(packet);
      node_.land(packet, condition);
    } else {
      node_.adapter.state().drop(
          packet, fmt::format("no QP {:#x} on host {}", packet.destination_qp, packet.route.host));
    }
  }

  WireOptions options_;
  MeetingPlace place_;
  SharedRegistry registry_{place_, *options_.fabric};
  RealTimeTimeouts timeouts_;
  Forwarding forwarding_;
  Node node_;
  TrafficCounter traffic_{node_.adapter.state()};
  Shaper shaper_{node_.adapter.state(), *options_.fabric, options_.origin};
  std::optional<Peers> peers_;
  GatewayClient gateway_{options_.udp};
  Outbox outbox_{options_, node_.adapter.state(), registry_, peers_, gateway_, traffic_};
  PacketCopy landing_;
  HeldAck ack_;
  HeldPackets held_;  // Until they leave.
  EarlyPackets early_{node_.adapter.state().cluster->links};
  Duration put_off_until_ = forever;  // As peers were last told.
  Duration stalled_until_{};
  Duration trim_at_ = forever;
  std::uint64_t writes_landed_ = 0;
  bool wrote_last_ = false;
};

}  // namespace verbsim::detail::shared
