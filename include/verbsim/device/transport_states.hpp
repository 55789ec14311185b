#pragma once

#include <compare>
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <variant>
#include <vector>
#include <verbsim/core/detail/transports.hpp>
#include <verbsim/device/work_queues.hpp>
#include <verbsim/profile/detail/srd_status.hpp>

// What a QP keeps for its own transport alone.
namespace verbsim::detail::sim {

struct Qp;
struct Xrcd;

struct UdState {
  std::vector<std::pair<GidBytes, std::uint16_t>> groups;
  bool ignores_own_multicast = false;
};

/// Handles that were opened on one file, on one adapter, share a domain.
struct DomainId {
  int adapter = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const DomainId&) const = default;
};

/// An XRC_RECV QP belongs to its domain and to no context. It takes its PD, CQ and SRQ from each
/// message.
struct XrcTarget {
  DomainId domain;
  std::vector<Qp*> handles;
};

/// What programs hold in place of an XRC_RECV QP.
struct XrcHandle {
  Qp* target = nullptr;
  Xrcd* xrcd = nullptr;
};

struct RemoteQp {
  int host = no_host;
  std::uint8_t port_index = 0;
  std::uint32_t number = 0;

  auto operator<=>(const RemoteQp&) const = default;
};

inline RemoteQp sender_of(const Packet& packet) {
  return {packet.source, packet.route.source_port_index, packet.source_qp};
}

inline RemoteQp qp_at(const Destination& destination) {
  return {destination.route.host, destination.route.destination_port_index, destination.qp};
}

/// A DCI talks to one target at a time, which its `route` and `dest_qp_num` then name.
struct DciState {
  SessionHeader session;  // Its id is 0 before the first request.
};

/// A DCT's state for one initiator.
struct DcConnection {
  std::uint64_t session = 0;
  ResponderState responder;
  /// The answer to the request that ended it, in case that answer is lost.
  std::optional<Operation> final_nak;
};

struct DctState {
  std::uint64_t access_key = 0;
  std::map<RemoteQp, DcConnection> connections;
};

struct SrdRequest {
  SendWqe wqe;
  std::uint32_t packets = 1;
  std::uint32_t issued = 0;
  std::uint32_t answered = 0;
};

/// A packet that has its PSN, and no answer yet.
struct SrdPacket {
  enum class Phase : std::uint8_t { held, sent, turned_away };

  std::list<SrdRequest>::iterator request;
  std::uint32_t index = 0;  // Within its request.
  Phase phase = Phase::held;
  std::uint32_t timeouts = 0;
  std::uint32_t rnr_naks = 0;
  Duration sent_at{};
  Duration deadline = forever;
};

/// What an SRD QP is sending to one peer.
struct SrdFlow {
  std::uint64_t session = 0;
  std::uint64_t next_psn = 0;
  std::list<SrdRequest> requests;
  std::deque<std::list<SrdRequest>::iterator> waiting;  // These have packets to issue.
  std::map<std::uint64_t, SrdPacket> unanswered;        // By PSN.
  /// Each held packet's PSN, by the PSN whose issue releases it.
  std::multimap<std::uint64_t, std::uint64_t> releases;
  std::uint64_t ticket = 0;  // The wire's, for the latest packet.
  bool has_answered = false;
};

/// What an SRD QP has had from one peer, so that it carries nothing out twice.
struct SrdHistory {
  std::uint64_t session = 0;
  std::uint64_t first_psn = 0;
  std::map<std::uint64_t, SrdStatus> answers;  // By PSN.
};

struct SrdState {
  std::map<RemoteQp, SrdFlow> flows;
  std::set<RemoteQp> busy;  // The flows that have requests.
  std::map<RemoteQp, SrdHistory> histories;
  std::uint64_t packets_issued = 0;
};

using TransportState =
    std::variant<std::monostate, UdState, XrcTarget, XrcHandle, DciState, DctState, SrdState>;

inline TransportState initial_state(Transport transport) {
  switch (transport) {
    case Transport::ud: return UdState{};
    case Transport::xrc_recv: return XrcTarget{};
    case Transport::dci: return DciState{};
    case Transport::dct: return DctState{};
    case Transport::srd: return SrdState{};
    default: return {};
  }
}

}  // namespace verbsim::detail::sim
