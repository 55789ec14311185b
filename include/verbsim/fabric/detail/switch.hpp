#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/trace.hpp>
#include <verbsim/fabric/detail/event_queue.hpp>
#include <verbsim/fabric/detail/forwarding.hpp>
#include <verbsim/fabric/detail/in_flight.hpp>
#include <verbsim/fabric/detail/local_registry.hpp>
#include <verbsim/fabric/detail/node.hpp>
#include <verbsim/fabric/detail/queued_network.hpp>
#include <verbsim/fabric/detail/scheduler.hpp>

namespace verbsim::detail {

/// The in-process wire, in virtual time. By default it is one switch that needs no queues: each
/// host sends at 100 Gb/s, and its packets arrive 1 us later. A topology, or a rule that slows or
/// pauses a link, puts a QueuedNetwork in its place.
class Switch final : private sim::Carrier,
                     private sim::TimeoutPolicy,
                     private Egress,
                     private EventSource {
 public:
  Switch(std::span<const Profile> hosts, int adapters, std::uint64_t seed, Duration time_limit,
         const std::optional<Topology>& topology = {})
      : zero_copy_(hosts.size()), scheduler_(this, seed, time_limit) {
    model::Addresses& addresses = cluster_->addresses = sim::default_addresses(hosts.front());
    addresses.hosts = static_cast<int>(hosts.size());
    addresses.ports_per_host =
        static_cast<std::uint32_t>(adapters) * std::ranges::max(hosts, {}, [](const Profile& one) {
                                                 return one.port_count.value;
                                               }).port_count;
    cluster_->switches = {topology.value_or(Topology{}), addresses.hosts,
                          static_cast<int>(addresses.ports_per_host), seed};
    cluster_->switches.check();
    addresses.has_rails = cluster_->switches.has(Topology::Shape::rails);
    const sim::Wire wire{this, &registry_, this};
    for (const Profile& profile : hosts) {
      links_.push_back({std::make_unique<Node>(profile, static_cast<int>(links_.size()), adapters,
                                               wire, registry_, *cluster_, *trace_)});
      links_.back().node->adapter.state().seed = seed + links_.size();
    }
    if (topology) review_queues();
    cluster_->links.on_throttle = [this] { review_queues(); };
  }
  Switch(const Switch&) = delete;
  Switch& operator=(const Switch&) = delete;
  ~Switch() override { cluster_->links.on_throttle = {}; }

  Scheduler& scheduler() { return scheduler_; }
  Forwarding& forwarding() { return forwarding_; }
  /// An injector shares these two, and may outlive the switch.
  [[nodiscard]] const std::shared_ptr<model::Cluster>& cluster() const { return cluster_; }
  [[nodiscard]] const std::shared_ptr<TraceLog>& trace() const { return trace_; }
  [[nodiscard]] int host_count() const { return cluster_->addresses.hosts; }

  /// With its clock brought up to date.
  Node& node(int host) {
    Node& found = *link(host).node;
    found.adapter.set_time(scheduler_.virtual_now());
    return found;
  }

  /// The sum over a host's ports.
  std::uint64_t counter(int host, const model::NamedCounter& which) {
    if (queues_) queues().count_waits(host);
    std::uint64_t sum = 0;
    for (model::PortCounters& port : cluster_->host(Host{host}).counters().ports)
      sum += port[which.counter].get();
    return which.shown(sum);
  }

  /// Call after anything that may have started one of the adapter's timers.
  void watch_timers(int host) {
    Link& port = link(host);
    const Duration deadline = port.node->next_deadline();
    if (deadline >= port.timer_queued) return;
    port.timer_queued = deadline;
    events_.add(deadline, {nullptr, host});
  }

 private:
  static constexpr Duration latency{1000};

  struct Link {
    std::unique_ptr<Node> node;
    Duration busy_until{};
    Duration timer_queued = forever;
    /// The latest of a chain of packets in order of arrival. Only a chain's first is in `events_`,
    /// which keeps that heap as small as the fabric.
    InFlight* last_sent = nullptr;
  };

  struct Event {
    InFlight* arrival = nullptr;  // Null for a timer.
    int host = 0;
  };

  Link& link(int host) { return links_[static_cast<std::size_t>(host)]; }

  ZeroCopyQueue& zero_copy_of(int host) { return zero_copy_[static_cast<std::size_t>(host)]; }

  /// With its clock brought up to date.
  QueuedNetwork& queues() {
    queues_->set_time(scheduler_.virtual_now());
    return *queues_;
  }

  void review_queues() {
    if (!std::exchange(paces, true)) {
      queues_ = std::make_unique<QueuedNetwork>(*cluster_, *trace_, pool_, zero_copy_);
      for (int host = 0; host < host_count(); ++host) {
        for (std::uint32_t index = 0; index < cluster_->addresses.ports_per_host; ++index)
          queues_->occupy({host, static_cast<std::uint8_t>(index)}, link(host).busy_until);
      }
    }
    queues().review_soon();
  }

  bool has_room(int host, std::uint8_t port_index, std::uint32_t qp) override {
    return queues_->has_room({host, port_index}, qp);
  }

  [[nodiscard]] bool has_late_reads() const override { return forwarding_.has_late_reads(); }
  void let_pollers_look(Duration span) override { scheduler_.let_pollers_look(span); }

  Duration more_patience(const sim::Unanswered& sender) override {
    return queues_ ? queues().more_patience(sender) : Duration{};
  }

  [[nodiscard]] bool takes_bursts(const Packet& packet) const override {
    return !paces && forwarding_.is_clear(packet, scheduler_.virtual_now());
  }

  [[gnu::hot, gnu::flatten]] std::uint64_t transmit(const Packet& packet) override {
    const Duration now = scheduler_.virtual_now();
    if (paces) [[unlikely]]
      return enqueue(packet, now);
    Link& source = link(packet.source);
    const Duration start = std::max(source.busy_until, now);
    const Duration each = time_on_wire(packet);
    source.busy_until = later_by(start, each * packet.count);
    if (packet.count == 1 && !forwarding_.is_clear(packet, now)) return forward(packet, now, *this);
    return launch(packet, Condition::intact, later_by(start, each + latency));
  }

  [[gnu::noinline]] std::uint64_t enqueue(const Packet& packet, Duration now) {
    return forwarding_.is_clear(packet, now) ? queues().launch(packet, Condition::intact, {})
                                             : forward(packet, now, queues());
  }

  [[gnu::noinline]] std::uint64_t forward(const Packet& packet, Duration now, Egress& egress) {
    const auto qp_at = [this](int host, std::uint32_t number) {
      return host != no_host ? link(host).node->adapter.view_of_qp(number) : std::nullopt;
    };
    return forwarding_.send({packet, now, qp_at(packet.source, packet.source_qp),
                             qp_at(packet.route.host, packet.destination_qp)},
                            egress);
  }

  void stall(const Packet& packet, Duration span) override {
    link(packet.source).busy_until = later_by(link(packet.source).busy_until, span);
  }

  /// Times here are those of arrival.
  Duration time_for(const Packet& packet, Duration detour) override {
    return later_by(later_by(link(packet.source).busy_until, latency), detour);
  }
  Duration time_for_copy(const Packet& packet, Duration first) override {
    return later_by(first, time_on_wire(packet));
  }

  /// In a burst, that of each packet.
  static Duration time_on_wire(const Packet& packet) {
    return Duration{(packet.bytes_a_packet() + header_bytes) * 8 / 100};
  }

  std::uint64_t lose(const Packet& packet, std::string_view reason) override {
    trace_->record(loss_of(packet, scheduler_.virtual_now(), reason));
    return 0;
  }

  /// Returns the ticket of a zero-copy packet, or 0.
  std::uint64_t launch(const Packet& packet, Condition condition, Duration arrival) override {
    InFlight& flight = pool_.take();
    flight.packet = packet;
    if (!packet.zero_copy) flight.keep(packet.payload);
    flight.condition = condition;
    flight.arrival = arrival;
    flight.follower = nullptr;
    Link& source = link(packet.source);
    InFlight* ahead = std::exchange(source.last_sent, &flight);
    if (ahead != nullptr && last_arrival(*ahead) <= arrival) {
      ahead->follower = &flight;
    } else {
      schedule(flight);
    }
    return packet.zero_copy ? zero_copy_of(packet.source).add(flight) : 0;
  }

  static Duration last_arrival(const InFlight& flight) {
    const Packet& packet = flight.packet;
    return packet.count == 1 ? flight.arrival
                             : later_by(flight.arrival, time_on_wire(packet) * (packet.count - 1));
  }

  void reclaim(int host, std::uint64_t ticket) override { zero_copy_of(host).reclaim(ticket); }

  void schedule(InFlight& flight) {
    events_.add(flight.arrival, {&flight, flight.packet.route.host});
  }

  void land(InFlight& flight, Node& target) {
    if (flight.follower != nullptr) schedule(*flight.follower);
    Link& source = link(flight.packet.source);
    if (source.last_sent == &flight) source.last_sent = nullptr;
    if (flight.packet.zero_copy) zero_copy_of(flight.packet.source).close_oldest();
    target.land(flight.packet, flight.condition);
    pool_.put_back(flight);
  }

  /// Lands the burst's next packet. Once that has woken whom it wakes, all that arrive before
  /// anything else happens may land as one. The last is left to land as any other packet does.
  [[gnu::noinline]] void land_from_burst(InFlight& burst, Node& target) {
    const Duration each = time_on_wire(burst.packet);
    const auto pass = [&](std::uint32_t count) {
      burst.packet = burst.packet.part(count, burst.packet.count - count);
      burst.arrival += each * count;
      schedule(burst);
    };
    const Duration quiet_until = std::min(next_event() - Duration{1}, scheduler_.horizon());
    const auto together = static_cast<std::uint32_t>(std::clamp<std::int64_t>(
        (quiet_until - burst.arrival) / each + 1, 1, burst.packet.count - 1));
    if (flowing_ == std::pair{&burst, fired_} &&
        target.adapter.receive_fast(burst.packet.part(0, together))) {
      pass(together);
      return;
    }
    const Packet next = burst.packet.part(0, 1);
    pass(1);
    if (target.receive(next)) flowing_ = {&burst, fired_ + 1};
  }

  [[nodiscard]] Duration next_event() const override {
    return paces ? std::min(events_.next_time(), queues_->next_event()) : events_.next_time();
  }

  [[gnu::hot, gnu::flatten]] void fire_due() override {
    flowing_ = {};
    for (Duration time = next_event(); scheduler_.move_on_to(time); time = next_event()) {
      if (paces && events_.next_time() != time) [[unlikely]] {
        fire_in_queues();
      } else {
        fire(time, events_.take());
      }
    }
  }

  [[gnu::noinline, gnu::flatten]] void fire_in_queues() {
    ++fired_;
    const auto [arrived, sender, qp] = queues().fire();
    if (arrived != nullptr) {
      const int host = arrived->packet.route.host;
      node(host).land(arrived->packet, arrived->condition);
      pool_.put_back(*arrived);
      watch_timers(host);
    } else if (sender != no_host) {
      node(sender).adapter.resume(qp);
      watch_timers(sender);
    }
  }

  void fire(Duration time, Event event) {
    ++fired_;
    Node& target = node(event.host);
    if (event.arrival == nullptr) {
      if (link(event.host).timer_queued != time) return;
      link(event.host).timer_queued = forever;
      target.expire();
    } else if (event.arrival->packet.count > 1) {
      land_from_burst(*event.arrival, target);
    } else {
      land(*event.arrival, target);
    }
    watch_timers(event.host);
  }

  std::shared_ptr<TraceLog> trace_ = std::make_shared<TraceLog>();
  std::shared_ptr<model::Cluster> cluster_ = std::make_shared<model::Cluster>();
  Forwarding forwarding_{*cluster_};
  LocalRegistry registry_;
  std::vector<Link> links_;
  std::vector<ZeroCopyQueue> zero_copy_;  // By host.
  PacketPool pool_;
  EventQueue<Event> events_;
  std::unique_ptr<QueuedNetwork> queues_;  // Set with `paces`.
  std::uint64_t fired_ = 0;
  /// A burst whose previous packet has just landed, and the count of `fired_` that is then next.
  std::pair<InFlight*, std::uint64_t> flowing_;
  Scheduler scheduler_;
};

}  // namespace verbsim::detail
