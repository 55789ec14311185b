#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/objects.hpp>
#include <verbsim/cm/detail/paths.hpp>
#include <verbsim/cm/detail/ports.hpp>

namespace verbsim::detail::sim {

/// One adapter's connection manager: its ids, and the messages and timers between them and their
/// peers. Like the adapter it has no clock or I/O of its own.
class Handshake {
  using State = CmId::State;
  using Type = CmMessage::Type;

 public:
  Handshake(const AdapterState& adapter, Directory& directory)
      : adapter_(adapter), directory_(directory), ports_(adapter, directory) {}

  [[nodiscard]] const AdapterState& adapter() const { return adapter_; }
  Ports& ports() { return ports_; }

  CmId& create(rdma_event_channel* channel, void* context, rdma_port_space space) {
    CmId& id = ids_[++last_number_];
    id.number = last_number_;
    id.channel = channel;
    id.context = context;
    id.ps = space;
    id.qp_type = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB ? IBV_QPT_UD : IBV_QPT_RC;
    id.offered.psn = (id.number + ports_.self().qp) * 0x9e3779U & psn_mask;
    id.offered.mtu = adapter_.profile.active_mtu;
    return id;
  }

  /// Tells the peer, as the kernel does.
  void destroy(CmId& id) {  // NOLINT(misc-no-recursion): once, from a listener to its requests.
    for (const CmEvent& unread : withdraw_events(id)) {
      if (unread.native.listen_id == &id) destroy(as<CmId>(unread.native.id));
    }
    if (id.state == State::established) send(id, Type::disconnect);
    if (id.state == State::disconnect_received) send(id, Type::disconnected);
    if (id.connecting() && (id.passive || id.tries != 0)) {
      send_reject(id, id.state == State::request_sent ? rejected_for_timeout : rejected_by_consumer,
                  {});
    }
    stop_timer(id);
    ports_.release(id);
    if (id.passive) requests_.erase({id.peer, id.peer_number});
    ids_.erase(ids_.find(id.number));
  }

  void destroy_all(const rdma_event_channel* channel) {
    for (auto entry = ids_.begin(); entry != ids_.end();) {
      const std::uint32_t number = entry->first;
      if (entry->second.channel == channel) destroy(entry->second);
      entry = ids_.upper_bound(number);
    }
  }

  /// Takes out the unread events of `id`, and those of its requests.
  static std::vector<CmEvent> withdraw_events(const CmId& id) {
    std::vector<CmEvent> withdrawn;
    std::vector<const rdma_cm_id*> concerned{&id};
    std::erase_if(as<CmChannel>(id.channel).events, [&](const CmEvent& event) {
      if (event.native.listen_id == &id) concerned.push_back(event.native.id);
      if (std::ranges::count(concerned, event.native.id) == 0) return false;
      withdrawn.push_back(event);
      return true;
    });
    return withdrawn;
  }

  static void deliver(const CmEvent& event) {
    auto& channel = as<CmChannel>(event.native.id->channel);
    channel.events.push_back(event);
    channel.owner->announce(channel.signal, channel.events.size());
    channel.owner->notify();
  }

  void report(CmId& id, rdma_cm_event_type type, int status = 0, std::string reason = {}) const {
    report({{&id, nullptr, type, status, {}}}, std::move(reason));
  }

  void request(CmId& id) {
    id.state = State::request_sent;
    id.tries = 0;
    id.waiting_since = adapter_.now;
    look_for_listener(id);
  }

  /// Nothing is sent, so no peer hears of the attempt.
  void fail(CmId& id, const CmFailure& failure) {
    id.injected_failure = failure;
    start_timer(id, failure.delay);
  }

  /// Sends the message until it is answered.
  void insist(CmId& id, Type type, State state) {
    id.state = state;
    id.unanswered = type;
    id.tries = 0;
    try_again(id);
  }

  void send(CmId& id, Type type) const {
    CmMessage message = type <= Type::reply ? id.offered : CmMessage{};
    message.type = type;
    send(id, message);
  }

  void send_reject(CmId& id, int reason, std::span<const std::uint8_t> data) const {
    CmMessage message{.type = Type::reject, .reason = reason};
    std::ranges::copy(data, message.data.begin());
    message.parameters.private_data_len = static_cast<std::uint8_t>(data.size());
    send(id, message);
  }

  void settle(CmId& id, State state) {
    stop_timer(id);
    id.state = state;
    // Packets of the old connection may still be on their way for this long.
    if (state == State::time_wait) start_timer(id, Duration{4096} * (2 << packet_lifetime));
  }

  void receive(const Packet& packet) {
    CmMessage message;
    if (packet.payload.size() != sizeof message) return;
    std::memcpy(&message, packet.payload.data(), sizeof message);
    // Whatever another process left there would reach the program as a pointer.
    message.parameters.private_data = nullptr;
    const CmPeer sender{packet.source, packet.source_qp, packet.route.source_port_index};
    const std::uint8_t port_index = packet.route.destination_port_index;
    if (CmId* id = addressee(sender, message)) {
      act_on(*id, message);
    } else if (message.type == Type::request) {
      take_request(sender, port_index, message);
    } else if (message.type == Type::reply || message.type == Type::disconnect) {
      transmit(port_index, sender,
               {.type = message.type == Type::reply ? Type::reject : Type::disconnected,
                .from = message.to,
                .to = message.from,
                .reason = rejected_by_consumer});
    }
  }

  /// A process has ended, and its kernel would have closed its ids. The kernel sends each message
  /// once, over the link, so an outage takes the news for good. Later it only answers.
  void peer_gone(std::uint32_t management_qp, bool only_answers) {
    for (const auto& [number, id] : ids_) {
      const bool linked = id.state >= State::request_sent && id.state <= State::disconnect_sent;
      if (id.peer.qp != management_qp || !(only_answers ? id.awaits_answer() : linked)) continue;
      Type last_word = id.state == State::established ? Type::disconnect : Type::reject;
      if (id.state == State::disconnect_sent) last_word = Type::disconnected;
      const CmMessage message{.type = last_word, .to = number, .reason = rejected_by_consumer};
      adapter_.wire.carrier->transmit(packet_of(message, id.peer, own_end_at(id.port_index)));
    }
  }

  /// Tells the ids that are on an adapter that it is gone, or that their address is.
  void follow(int adapter, const model::AdapterEvent& event) {
    if (std::exchange(last_events_[adapter], event.serial) == event.serial) return;
    for (auto& [number, id] : ids_) {
      if (!id.on_device || adapter_of(adapter_, id) != adapter) continue;
      if (event.reason == model::AdapterEvent::Reason::removal) {
        ports_.release(id);
        settle(id, State::closed);
        id.on_device = false;
        report(id, RDMA_CM_EVENT_DEVICE_REMOVAL);
      } else if (event.lost_gid && event.port == port_of(adapter_, id) &&
                 id.state < State::time_wait &&
                 event.lost_gid->address ==
                     gid_index_for(adapter_.profile, uses_ipv4(adapter_, id))) {
        report(id, RDMA_CM_EVENT_ADDR_CHANGE);
      }
    }
  }

  [[nodiscard]] Duration next_deadline() const {
    return timers_.empty() ? forever : timers_.begin()->first;
  }

  void expire() {
    while (next_deadline() <= adapter_.now) expire(ids_.at(timers_.begin()->second));
  }

 private:
  // Linux's figures: 4.3 s for each of 16 tries.
  static constexpr Duration response_timeout = Duration{4096} * (1 << 20);
  static constexpr int most_tries = 16;

  [[nodiscard]] bool iwarp() const { return adapter_.profile.network == Network::iwarp; }

  void report(const CmEvent& event, std::string reason) const {
    adapter_.note(Traced::event, 0, cm_event_name(event.native.event), std::move(reason));
    deliver(event);
  }

  /// InfiniBand's messages have a fixed size, so the receiver sees their whole room, zero-filled.
  [[nodiscard]] CmEvent event_from(CmId& id, rdma_cm_event_type type,
                                   const CmMessage& message) const {
    CmEvent event{{&id, nullptr, type, 0, {}}, message.data};
    rdma_conn_param& shown = event.native.param.conn;
    if (!id.datagram()) shown = message.parameters;
    std::swap(shown.initiator_depth, shown.responder_resources);
    shown.private_data_len =
        iwarp() ? message.parameters.private_data_len : private_data_room(id, message.type);
    return event;
  }

  CmId* addressee(CmPeer sender, const CmMessage& message) {
    if (message.to == 0) {
      const auto known = requests_.find({sender, message.from});
      return known != requests_.end() ? known->second : nullptr;
    }
    const auto found = ids_.find(message.to);
    return found != ids_.end() && found->second.peer == sender ? &found->second : nullptr;
  }

  void take_request(CmPeer sender, std::uint8_t port_index, const CmMessage& request) {
    if (!has_gid(adapter_, port_index, request.destination)) {
      adapter_.note(Traced::drop, 0, "CM message", "the address that it is for is gone");
      return;
    }
    CmId* listener = ports_.listener_for(request);
    if (listener == nullptr) {
      transmit(port_index, sender,
               {.type = Type::reject, .to = request.from, .reason = rejected_for_no_listener});
      return;
    }
    // The request will come again.
    if (listener->backlog == 0) return;
    --listener->backlog;
    CmId& id = create(listener->channel, listener->context, listener->ps);
    id.state = State::request_received;
    id.passive = id.on_device = true;
    id.port_index = port_index;
    id.local = request.destination;
    id.remote = request.source;
    id.peer = sender;
    id.peer_number = request.from;
    id.received = request;
    id.ack_timeout = listener->ack_timeout;
    id.type_of_service = listener->type_of_service;
    requests_[{sender, request.from}] = &id;
    show_route(adapter_, id);
    CmEvent event = event_from(id, RDMA_CM_EVENT_CONNECT_REQUEST, request);
    event.native.listen_id = listener;
    report(event, {});
  }

  void act_on(CmId& id, const CmMessage& message) {
    switch (message.type) {
      case Type::request:
        if (id.datagram() && id.state == State::closed) send(id, id.offered);
        break;
      case Type::reply: take_reply(id, message); break;
      case Type::ready:
        if (id.state != State::reply_sent) break;
        settle(id, State::established);
        report(id, RDMA_CM_EVENT_ESTABLISHED);
        break;
      case Type::reject: take_reject(id, message); break;
      case Type::disconnect: take_disconnect(id); break;
      case Type::disconnected:
        if (id.state != State::disconnect_sent) break;
        settle(id, State::time_wait);
        report(id, RDMA_CM_EVENT_DISCONNECTED);
        break;
    }
  }

  void take_reply(CmId& id, const CmMessage& reply) {
    if (id.state == State::established) send(id, Type::ready);
    if (id.state != State::request_sent) return;
    id.peer_number = reply.from;
    id.received = reply;
    settle(id, id.datagram() ? State::closed : State::reply_received);
    CmEvent event = event_from(
        id, id.datagram() ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, reply);
    if (id.datagram()) {
      rdma_ud_param& found = event.native.param.ud;
      found.ah_attr = path_to_peer(adapter_, id);
      found.qp_num = reply.parameters.qp_num;
      found.qkey = RDMA_UDP_QKEY;
    }
    report(event, {});
  }

  void take_reject(CmId& id, const CmMessage& reject) {
    if (!id.connecting() || (id.datagram() && id.passive)) return;
    settle(id, State::closed);
    const bool unheard = reject.reason == rejected_for_no_listener;
    CmEvent event =
        event_from(id, id.datagram() ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED, reject);
    event.native.status = iwarp() ? -ECONNREFUSED : reject.reason;
    if (id.datagram()) event.native.status = unheard ? lookup_unsupported : lookup_rejected;
    report(event,
           fmt::format("{} at {} port {}", unheard ? "nothing listens" : "the peer refused or left",
                       id.remote.text(), id.remote.port));
  }

  /// The answer waits until the program disconnects too, or destroys the id.
  void take_disconnect(CmId& id) {
    if (id.state == State::disconnect_sent || id.state >= State::time_wait)
      send(id, Type::disconnected);
    if (id.state < State::reply_sent || id.state > State::disconnect_sent) return;
    settle(id, id.state == State::disconnect_sent ? State::time_wait : State::disconnect_received);
    report(id, RDMA_CM_EVENT_DISCONNECTED);
  }

  void send(CmId& id, CmMessage message) const {
    message.from = id.number;
    message.to = id.peer_number;
    message.space = static_cast<std::uint16_t>(id.ps);
    id.ticket = std::max(id.ticket, transmit(id.port_index, id.peer, message));
  }

  [[nodiscard]] CmPeer own_end_at(std::uint8_t port_index) const {
    return {adapter_.host, ports_.self().qp, port_index};
  }

  std::uint64_t transmit(std::uint8_t port_index, CmPeer peer, const CmMessage& message) const {
    return adapter_.transmit(packet_of(message, own_end_at(port_index), peer));
  }

  void look_for_listener(CmId& id) {
    const auto listener = ports_.locate(id);
    const Duration waited = adapter_.now - id.waiting_since;
    // A host that is cut off cannot say that nothing listens.
    if (!listener &&
        adapter_.cluster->links.lose(own_end(adapter_, id), far_end(id), adapter_.now)) {
      const Duration timeout = adapter_.wire.timeouts->first_check(response_timeout);
      if (waited < most_tries * timeout) {
        start_timer(id, timeout);
      } else {
        give_up(id);
      }
      return;
    }
    if (!listener && waited < directory_.listener_grace()) {
      start_timer(id, std::chrono::milliseconds{1});
      return;
    }
    // With no listener anywhere, this manager does the other host's kernel's job of saying so.
    id.peer = listener ? CmPeer{listener->host, listener->qp, id.peer.port_index}
                       : own_end_at(id.port_index);
    show_route(adapter_, id);
    insist(id, Type::request, State::request_sent);
  }

  void try_again(CmId& id) {
    ++id.tries;
    id.waiting_since = adapter_.now;
    send(id, id.unanswered);
    start_timer(id, adapter_.wire.timeouts->first_check(response_timeout));
  }

  void expire(CmId& id) {
    if (const auto failure = std::exchange(id.injected_failure, std::nullopt)) {
      settle(id, id.state == State::route_resolved ? State::closed : id.state);
      report(id, static_cast<rdma_cm_event_type>(failure->event), failure->status);
      return;
    }
    if (id.state == State::time_wait) {
      settle(id, State::closed);
      report(id, RDMA_CM_EVENT_TIMEWAIT_EXIT);
      return;
    }
    if (id.tries == 0) {
      look_for_listener(id);
      return;
    }
    const Duration more =
        adapter_.wire.timeouts->more_patience({ports_.self().qp, id.peer.qp, id.ticket,
                                               adapter_.now - id.waiting_since, response_timeout});
    if (more > Duration{}) {
      start_timer(id, more);
    } else if (id.tries < most_tries) {
      try_again(id);
    } else {
      give_up(id);
    }
  }

  void give_up(CmId& id) {
    const bool leaving = id.state == State::disconnect_sent;
    settle(id, leaving ? State::time_wait : State::closed);
    report(id, leaving ? RDMA_CM_EVENT_DISCONNECTED : RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT,
           fmt::format("{} did not answer in {} tries", id.remote.text(), most_tries));
  }

  void start_timer(CmId& id, Duration span) {
    stop_timer(id);
    id.deadline = later_by(adapter_.now, span);
    timers_.emplace(id.deadline, id.number);
  }

  void stop_timer(CmId& id) { timers_.erase({std::exchange(id.deadline, forever), id.number}); }

  const AdapterState& adapter_;
  const Directory& directory_;
  Ports ports_;
  std::map<std::uint32_t, CmId> ids_;
  std::map<std::pair<CmPeer, std::uint32_t>, CmId*> requests_;  // Passive ids, by their peer's.
  std::set<std::pair<Duration, std::uint32_t>> timers_;
  std::map<int, std::uint64_t> last_events_;  // By adapter.
  std::uint32_t last_number_ = 0;
};

}  // namespace verbsim::detail::sim
