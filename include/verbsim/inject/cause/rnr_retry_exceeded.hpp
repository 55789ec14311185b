#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <map>
#include <optional>
#include <verbsim/inject/cause/transport_fault.hpp>

namespace verbsim::detail {

/// Makes the responder answer every try of one SEND with an RNR NAK.
template <>
class EffectOf<Kind::rnr_retry_exceeded> final : public TransportFault {
 public:
  using TransportFault::TransportFault;

  [[nodiscard]] bool cares(const Packet& packet, Duration now) const override {
    return !stalled_.empty() || may_select(packet, now);
  }

  void on_departure(const model::Transit& transit, const Site& site,
                    model::PacketFate& fate) override {
    const Packet& packet = transit.packet;
    on_arrival(transit, fate);
    if (packet.operation != Operation::send || !transit.sender) return;
    forget_if_given_up(packet);
    const Stalled* stalled = find(sender_of(packet));
    if (ArmedRule* rule =
            stalled == nullptr && starts_reliable_request(packet) ? pick(site) : nullptr) {
      const bool endless = transit.sender->retries_rnr_forever();
      fire(*rule, site, endless,
           fmt::format("psn {} finds no receive{}", packet.psn,
                       endless ? ", and rnr_retry 7 counts as seven" : ""));
      stalled = &(stalled_[sender_of(packet)] = {rule, packet.psn, only_peer_of(packet)});
    }
    fate.receiver_not_ready = stalled != nullptr && stalled->psn == packet.psn &&
                              concerns(stalled->peer, receiver_of(packet));
  }

  /// A QP that would retry forever is given a limit once it has retried seven times.
  void on_arrival(const model::Transit& transit, model::PacketFate& fate) override {
    const Packet& nak = transit.packet;
    if (nak.operation != Operation::nak_not_ready || !transit.receiver || fate.corrupted ||
        !fate.dropped_by.empty())
      return;
    Stalled* stalled = find(receiver_of(nak));
    if (stalled != nullptr && stalled->psn == nak.psn && concerns(stalled->peer, sender_of(nak)) &&
        ++stalled->naks > 7 && transit.receiver->retries_rnr_forever())
      transit.receiver->attr->rnr_retry = 6;
  }

  void on_queue_reset(const Caller& caller, const void* /*queue*/, std::uint32_t qp) override {
    stalled_.erase({index_of(caller.process.host), qp});
  }

 private:
  struct Stalled {
    const ArmedRule* rule = nullptr;
    std::uint32_t psn = 0;
    std::optional<QpId> peer{};
    int naks = 0;
  };

  /// An SRD QP goes on after the request has failed.
  void forget_if_given_up(const Packet& packet) {
    const Stalled* stalled = find(sender_of(packet));
    if (stalled != nullptr && stalled->peer == receiver_of(packet) &&
        psn_distance(stalled->psn, packet.session.first_psn) > 0)
      stalled_.erase(sender_of(packet));
  }

  Stalled* find(QpId qp) {
    const auto found = stalled_.find(qp);
    if (found == stalled_.end()) return nullptr;
    if (found->second.rule->active) return &found->second;
    stalled_.erase(found);
    return nullptr;
  }

  std::map<QpId, Stalled> stalled_;
};

}  // namespace verbsim::detail
