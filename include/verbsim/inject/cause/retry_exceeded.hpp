#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <optional>
#include <verbsim/inject/cause/transport_fault.hpp>

namespace verbsim::detail {

/// Loses a QP's packets from one request on. Earlier requests may finish, even in an outage.
template <>
class EffectOf<Kind::retry_exceeded> final : public TransportFault {
 public:
  using TransportFault::TransportFault;

  [[nodiscard]] bool cares(const Packet& packet, Duration now) const override {
    return !cuts_.empty() || may_select(packet, now);
  }

  void on_departure(const model::Transit& transit, const Site& site,
                    model::PacketFate& fate) override {
    const Packet& packet = transit.packet;
    if (transit.sender && starts_reliable_request(packet) &&
        find(sender_of(packet), site.now) == nullptr)
      start_cut(packet, site);
    apply(outbound(find(sender_of(packet), site.now), packet), fate);
    on_arrival(transit, fate);
  }

  void on_arrival(const model::Transit& transit, model::PacketFate& fate) override {
    apply(inbound(find(receiver_of(transit.packet), transit.now), transit.packet), fate);
  }

  void on_queue_reset(const Caller& caller, const void* /*queue*/, std::uint32_t qp) override {
    cuts_.erase({index_of(caller.process.host), qp});
  }

 private:
  struct Cut {
    const ArmedRule* rule = nullptr;
    Duration until = forever;
    std::uint32_t first_psn = 0;
    std::optional<QpId> peer{};
    std::optional<std::uint32_t> last_psn{};  // Of a delivered request, once it has been sent.
  };

  /// How a packet stands to a cut.
  enum class Side : std::uint8_t { unaffected, earlier, lost };

  Cut* find(QpId qp, Duration now) {
    const auto found = cuts_.find(qp);
    if (found == cuts_.end()) return nullptr;
    if (found->second.rule->active && now < found->second.until) return &found->second;
    cuts_.erase(found);
    return nullptr;
  }

  void start_cut(const Packet& packet, const Site& site) {
    ArmedRule* rule = pick(site);
    if (rule == nullptr) return;
    const RuleSpec& spec = rule->spec;
    const Duration until = later_by(site.now, spec.duration.value_or(forever));
    const bool outage = spec.duration && !*spec.delivered;
    if (outage && !cluster().request(link_outage(*rule, site))) return;
    cuts_[sender_of(packet)] = {rule, until, packet.psn, only_peer_of(packet)};
    fire(*rule, site, false,
         outage ? "the host's link is down for " + duration_text(*spec.duration)
                : fmt::format("{} psn {} on are lost",
                              *spec.delivered ? "ACKs from" : "requests from", packet.psn));
  }

  static void apply(Side side, model::PacketFate& fate) {
    fate.ignores_outages |= side != Side::unaffected;
    if (side == Side::lost) fate.dropped_by = "a retry-exceeded rule cut the QP off";
  }

  static Side outbound(Cut* cut, const Packet& packet) {
    if (cut == nullptr || !is_request(packet.operation) ||
        !concerns(cut->peer, receiver_of(packet)))
      return Side::unaffected;
    if (psn_distance(cut->first_psn, packet.psn) < 0) return Side::earlier;
    if (!*cut->rule->spec.delivered) return Side::lost;
    if (!cut->last_psn && packet.last) cut->last_psn = packet.psn;
    return cut->last_psn && psn_distance(*cut->last_psn, packet.psn) > 0 ? Side::lost
                                                                         : Side::unaffected;
  }

  /// Once a message is out whose ACK is to be lost, its sender hears nothing more of the peer.
  static Side inbound(const Cut* cut, const Packet& packet) {
    if (cut == nullptr || !concerns(cut->peer, sender_of(packet))) return Side::unaffected;
    if (is_request(packet.operation)) return cut->last_psn ? Side::lost : Side::unaffected;
    if (psn_distance(cut->first_psn, packet.psn) < 0) return Side::earlier;
    const bool confirms = cut->last_psn && psn_distance(*cut->last_psn, packet.psn) >= 0;
    // The message must still arrive, so a NAK that asks for it again gets through.
    const bool asks_again =
        packet.operation == Operation::nak_not_ready || packet.operation == Operation::nak_sequence;
    return confirms && !(asks_again && packet.psn == cut->last_psn) ? Side::lost : Side::unaffected;
  }

  std::map<QpId, Cut> cuts_;
};

}  // namespace verbsim::detail
