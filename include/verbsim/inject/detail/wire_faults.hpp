#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>
#include <verbsim/core/detail/fast_paths.hpp>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/detail/packet_filter.hpp>
#include <verbsim/inject/detail/rule_book.hpp>

namespace verbsim::detail {

/// Faults on the simulated fabric. They only touch packets; the adapters do the rest.
class WireFaults final : public PacketFilter {
 public:
  /// Gives a packet's `Site::stream`, on a wire where timing decides the order of packets.
  using StreamOf = std::uint32_t (*)(const Packet&);

  explicit WireFaults(std::shared_ptr<RuleBook> book, StreamOf stream_of = nullptr)
      : book_(std::move(book)), stream_of_(stream_of) {}

  [[nodiscard]] bool cares(const Packet& packet, Duration now) const override {
    const auto may_act = [&](const ArmedRule& rule) {
      return acts_on_packets(rule) && (rule.fired != 0 || may_select(rule, packet, now));
    };
    return book_->survey || !uses_fast_paths || std::ranges::any_of(book_->rules, may_act);
  }

  PacketFate judge(const Packet& packet, Duration now) override {
    PacketFate fate;
    if (packet.operation == Operation::management) return judge_handshake(packet, now);
    KnownQp* sender = find(packet.source, packet.source_qp);
    Site site{sender != nullptr ? sender->process : -1, static_cast<Host>(packet.source), now,
              packet.source_qp, opcode_of(packet.operation)};
    if (sender != nullptr) site.gid_index = sender->gid_index;
    if (stream_of_ != nullptr) site.stream = stream_of_(packet);
    if (book_->survey) book_->survey->packet(site);
    for (ArmedRule& rule : book_->rules) {
      if (is_wire_fault(rule.spec.kind)) apply(rule, packet, site, fate);
    }
    if (sender != nullptr) {
      start_cut(*sender, packet, site);
      fate.starved = starves(*sender, packet, site);
    }

    const Side side =
        std::max(outbound_side(sender, packet, now),
                 inbound_side(find(packet.route.host, packet.destination_qp), packet, now));
    if (const std::string_view why = loss(side, packet, now); !why.empty()) fate.dropped_by = why;
    return fate;
  }

  std::string_view bars(const Packet& packet, Duration now) override {
    return loss(inbound_side(find(packet.route.host, packet.destination_qp), packet, now), packet,
                now);
  }

 private:
  /// How a packet stands to a cut. Requests from before it are let finish, outage or not.
  enum class Side : std::uint8_t { unaffected, earlier, lost };

  /// rdma_cm's messages are not counted, so `after` means the same however a program connects.
  PacketFate judge_handshake(const Packet& packet, Duration now) {
    PacketFate fate;
    for (ArmedRule& rule : book_->rules) {
      if (rule.spec.kind == Kind::partition && rule.spec.after == 0) {
        apply(rule, packet, {-1, static_cast<Host>(packet.source), now}, fate);
      }
    }
    return {.dropped_by = loss(Side::unaffected, packet, now)};
  }

  std::string_view loss(Side side, const Packet& packet, Duration now) {
    if (side == Side::lost) return "a retry-exceeded rule cut the QP off";
    const auto down = [&](int host, std::uint8_t port_index, Direction direction) {
      return book_->link_up_at({static_cast<Host>(host), port_index, direction}, now) > now;
    };
    const Route& route = packet.route;
    if (side == Side::unaffected &&
        (down(packet.source, route.source_port_index, Direction::outbound) ||
         down(route.host, route.destination_port_index, Direction::inbound)))
      return "the link is down";
    for (const KnownQp* end :
         {find(packet.source, packet.source_qp), find(route.host, packet.destination_qp)}) {
      if (end != nullptr && end->lost_its_gid)
        return "the address that a QP was connected by is gone";
    }
    return {};
  }

  static bool acts_on_packets(const ArmedRule& rule) {
    constexpr KindSet acting =
        wire_kinds | kinds({Kind::retry_exceeded, Kind::rnr_retry_exceeded, Kind::port_down});
    // A QP's GID stays lost when the rule has ended.
    return (rule.active && contains(acting, rule.spec.kind)) || rule.spec.kind == Kind::gid_change;
  }

  static bool may_select(const ArmedRule& rule, const Packet& packet, Duration now) {
    const RuleSpec& spec = rule.spec;
    return (rule.covers(Host{packet.source}, now) || rule.covers(Host{packet.route.host}, now)) &&
           (!spec.qp || spec.qp == packet.source_qp) &&
           (!spec.opcode || spec.opcode == opcode_of(packet.operation));
  }

  static bool starts_reliable_request(const Packet& packet) {
    return is_reliable(packet.transport) && is_request(packet.operation) && packet.first &&
           !packet.retransmitted;
  }

  bool starves(KnownQp& sender, const Packet& packet, const Site& site) {
    if (packet.operation != Operation::send) return false;
    if (sender.starved && sender.starved->rule->active) return sender.starved->psn == packet.psn;
    ArmedRule* rule = starts_reliable_request(packet)
                          ? book_->first_triggered(Kind::rnr_retry_exceeded, site)
                          : nullptr;
    if (rule == nullptr) return false;
    sender.starved = {rule, packet.psn};
    const bool bends = sender.waits_forever_for_receives;
    book_->fire(*rule, site, bends,
                fmt::format("psn {} finds no receive{}", packet.psn,
                            bends ? ", and rnr_retry 7 counts as seven" : ""));
    return true;
  }

  static Opcode opcode_of(Operation operation) {
    switch (operation) {
      case Operation::send: return Opcode::send;
      case Operation::write: return Opcode::write;
      case Operation::read: return Opcode::read;
      default: return is_request(operation) ? Opcode::atomic : Opcode::response;
    }
  }

  KnownQp* find(int host, std::uint32_t qp) { return book_->find_qp(host, qp); }

  void apply(ArmedRule& rule, const Packet& packet, Site site, PacketFate& fate) {
    using namespace std::chrono_literals;
    const RuleSpec& spec = rule.spec;
    // A host that only listens is cut off too, when a packet is on its way there.
    if (spec.kind == Kind::partition && spec.host == static_cast<Host>(packet.route.host))
      site.host = *spec.host;
    if (!rule.triggers(site)) return;
    book_->fire(rule, site, false, {});
    switch (spec.kind) {
      case Kind::drop: fate.dropped_by = "a drop rule took it"; break;
      case Kind::duplicate: fate.duplicated = true; break;
      case Kind::corrupt: fate.corrupted = true; break;
      case Kind::reorder: fate.detour = spec.duration.value_or(5us); break;
      case Kind::delay: fate.stall = spec.duration.value_or(1ms); break;
      default:
        book_->outages.push_back(
            {&rule, spec.host,
             std::min(spec.until, later_by(site.now, spec.duration.value_or(forever)))});
    }
  }

  static Cut* cut_of(KnownQp* qp, Duration now) {
    if (qp == nullptr || !qp->cut) return nullptr;
    if (qp->cut->rule->active && now < qp->cut->until) return &*qp->cut;
    qp->cut.reset();
    return nullptr;
  }

  void start_cut(KnownQp& sender, const Packet& packet, const Site& site) {
    if (!starts_reliable_request(packet) || cut_of(&sender, site.now) != nullptr) return;
    ArmedRule* rule = book_->first_triggered(Kind::retry_exceeded, site);
    if (rule == nullptr) return;
    const RuleSpec& spec = rule->spec;
    sender.cut = Cut{rule, later_by(site.now, spec.duration.value_or(forever)), packet.psn};
    const bool delivered = spec.delivered.value_or(false);
    const bool outage = spec.duration && !delivered;
    if (outage) book_->outages.push_back({rule, site.host, sender.cut->until});
    book_->fire(*rule, site, false,
                outage ? "the host's link is down for " + duration_text(*spec.duration)
                       : fmt::format("{} psn {} on are lost",
                                     delivered ? "ACKs from" : "requests from", packet.psn));
  }

  static Side outbound_side(KnownQp* sender, const Packet& packet, Duration now) {
    Cut* cut = cut_of(sender, now);
    if (cut == nullptr || !is_request(packet.operation)) return Side::unaffected;
    if (psn_distance(cut->first_psn, packet.psn) < 0) return Side::earlier;
    if (!cut->rule->spec.delivered.value_or(false)) return Side::lost;
    if (!cut->last_psn && packet.last) cut->last_psn = packet.psn;
    return cut->last_psn && psn_distance(*cut->last_psn, packet.psn) > 0 ? Side::lost
                                                                         : Side::unaffected;
  }

  /// Once a message is out whose ACK is to be lost, its sender hears nothing more of the peer.
  static Side inbound_side(KnownQp* receiver, const Packet& packet, Duration now) {
    const Cut* cut = cut_of(receiver, now);
    if (cut == nullptr) return Side::unaffected;
    if (is_request(packet.operation)) return cut->last_psn ? Side::lost : Side::unaffected;
    if (psn_distance(cut->first_psn, packet.psn) < 0) return Side::earlier;
    const bool confirms = cut->last_psn && psn_distance(*cut->last_psn, packet.psn) >= 0;
    // The message must still arrive, so a NAK that asks for it again gets through.
    const bool asks_again =
        packet.operation == Operation::nak_not_ready || packet.operation == Operation::nak_sequence;
    return confirms && !(asks_again && packet.psn == cut->last_psn) ? Side::lost : Side::unaffected;
  }

  std::shared_ptr<RuleBook> book_;
  StreamOf stream_of_;
};

}  // namespace verbsim::detail
