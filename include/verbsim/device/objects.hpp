#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/core/detail/fast_paths.hpp>
#include <verbsim/core/detail/own_pages.hpp>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/detail/pinned_pages.hpp>
#include <verbsim/core/detail/ready_signal.hpp>
#include <verbsim/core/detail/ring.hpp>
#include <verbsim/core/units.hpp>
#include <verbsim/device/cqe_ring.hpp>
#include <verbsim/device/handle_table.hpp>
#include <verbsim/device/sge_list.hpp>
#include <verbsim/model/process.hpp>

// The simulated adapter's objects. Each extends the verbs struct that programs see.
namespace verbsim::detail::sim {

/// The process behind a context.
class Owner {
 public:
  /// It has a new completion or event, or a peer wrote to its memory.
  virtual void notify() = 0;
  /// The queue behind a descriptor has gained an event, and now holds `pending`.
  virtual void announce(const ReadySignal& signal, std::size_t pending) = 0;

 protected:
  Owner() = default;
  ~Owner() = default;
};

struct Context : verbs_context {
  Owner* owner = nullptr;
  model::Process* process = nullptr;
  int adapter = 0;
  bool failed = false;  // It has had DEVICE_FATAL.
  HandleTable handles;
  Ring<ibv_async_event> events;
  ReadySignal signal;
};

/// The simulated object behind a verbs handle.
template <class Object, class Native>
Object& as(Native* native) {
  return *static_cast<Object*>(native);
}

inline Context& context_of(ibv_context* native) { return as<Context>(verbs_get_ctx(native)); }

/// A parent domain has the `handle` of the PD that it extends, and protects as that does.
struct Pd : ibv_pd {
  std::size_t users = 0;
  Pd* extended = nullptr;
};

inline const ibv_pd& root_of(const Pd& pd) { return pd.extended != nullptr ? *pd.extended : pd; }

inline bool same_domain(const ibv_pd* one, const ibv_pd* other) {
  return one == other ||
         &root_of(*static_cast<const Pd*>(one)) == &root_of(*static_cast<const Pd*>(other));
}

struct Mr : ibv_mr {
  unsigned access = 0;
  std::uint64_t iova = 0;  // The address that requests use for its first byte.
  std::shared_ptr<PinnedPages> pages{};
  bool misuse_reported = false;
  std::size_t windows = 0;
  bool stays_mapped = OwnPages::now();
  model::Pin pin{};
  std::uint32_t key = 0;  // `lkey` and `rkey` are the program's copies.

  [[nodiscard]] bool on_demand() const { return (access & IBV_ACCESS_ON_DEMAND) != 0; }
  [[nodiscard]] bool in_place() const { return !pages || pages->in_place(); }
};

struct Mw : ibv_mw {
  std::uint32_t key = 0;  // The one in force. `rkey` is the program's to keep up to date.
  Mr* region = nullptr;   // Null while it is not bound.
  ibv_mw_bind_info bound{};
  Qp* qp = nullptr;  // Type 2 only.
};

/// Handles that were opened on one file, on one adapter, share a domain.
struct DomainId {
  int adapter = 0;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;

  bool operator==(const DomainId&) const = default;
};

struct Xrcd : ibv_xrcd {
  DomainId domain;
  std::size_t users = 0;
};

struct Ah : ibv_ah {
  Route route;
};

struct Channel : ibv_comp_channel {
  Ring<ibv_cq*> fired;
  ReadySignal signal;
};

struct Cq : ibv_cq {
  enum class Armed : std::uint8_t { no, solicited, any };

  // The rest of an ibv_cq_ex.
  std::array<std::byte, sizeof(ibv_cq_ex) - sizeof(ibv_cq)> extension{};
  CqeRing entries;
  Armed armed = Armed::no;
  std::size_t entries_since_event = 0;
  bool ignores_overrun = false;
  bool overrun = false;
  Duration polled_time{};  // Of the entry that was polled last.
  std::size_t users = 0;
  std::uint32_t events_taken = 0;
  std::uint32_t notifications_taken = 0;
  model::Pin pin;
};

/// A work queue element (WQE): a work request as the adapter holds it.
struct ReceiveWqe {
  std::uint64_t id = 0;
  SgeList sges;
};

struct Srq : ibv_srq {
  ibv_srq_attr attr{};
  Ring<ReceiveWqe> receives;
  std::size_t users = 0;
  std::uint32_t events_taken = 0;
  model::Pin pin;
  // For XRC.
  Xrcd* xrcd = nullptr;
  ibv_cq* cq = nullptr;
  std::uint32_t number = 0;
};

/// An error status and why it came about.
struct Failure {
  ibv_wc_status status = IBV_WC_SUCCESS;
  std::string reason{};
  std::optional<std::uint64_t> short_receive{};  // As in a TraceEvent.
};

struct SendWqe {
  ibv_send_wr wr{};  // Its pointers are not followed.
  SgeList sges;
  std::vector<std::byte> inlined;
  Route datagram_route;
  bool foreign_path = false;     // Its address handle is of another PD.
  std::uint32_t window_key = 0;  // A bind's objects, which may be gone by the time it runs.
  std::uint32_t region_key = 0;
  bool started = false;  // It has its PSNs.
  std::uint64_t first_psn = 0;
  std::uint64_t end_psn = 0;
  std::uint64_t zero_copy_ticket = 0;  // The wire's, for its latest zero-copy packet.

  [[nodiscard]] std::uint64_t length() const { return sges.length(); }
  [[nodiscard]] bool is_atomic() const {
    return wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
  }
  [[nodiscard]] bool has_immediate() const {
    return wr.opcode == IBV_WR_SEND_WITH_IMM || wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  /// It puts nothing on the wire.
  [[nodiscard]] bool is_local() const {
    return wr.opcode == IBV_WR_BIND_MW || wr.opcode == IBV_WR_LOCAL_INV;
  }
  /// Only its response can complete it; an ACK cannot.
  [[nodiscard]] bool is_rd_atomic() const { return wr.opcode == IBV_WR_RDMA_READ || is_atomic(); }
};

/// PSNs here count on in 64 bits, and wrap only on the wire.
struct RequesterState {
  Ring<SendWqe> queue;
  std::size_t cursor = 0;  // The request that `next_psn` belongs to.
  std::uint64_t unacked_psn = 0;
  std::uint64_t next_psn = 0;
  std::uint64_t unsent_psn = 0;  // The first that has never been sent.
  std::uint64_t unassigned_psn = 0;
  std::uint32_t rd_atomics_in_flight = 0;
  std::uint32_t slots_taken = 0;
  std::uint32_t slots_unreported = 0;  // Of finished requests that made no completion.
  std::uint32_t failed_tries = 0;
  std::uint32_t rnr_naks = 0;
  bool awaiting_receiver = false;  // The deadline is the RNR timer's.
  /// The peer's `max_dest_rd_atomic`, once it has answered anything.
  std::optional<std::uint8_t> peers_read_depth;
  bool went_back = false;                // And nothing has been acknowledged since.
  Duration waiting_since{};              // For an ACK.
  Duration turned_away_since = forever;  // By RNR NAKs, with no progress since.
  std::uint64_t ticket = 0;              // The wire's, for the latest packet.
  Duration deadline = forever;
};

/// What a responder keeps of a read or atomic, to answer its duplicates. A QP has
/// `max_dest_rd_atomic` of these.
struct ResponderResource {
  std::uint32_t psn = 0;
  std::uint32_t packets = 0;  // Of a read's response; 0 for an atomic.
  std::uint64_t original = 0;
};

struct ResponderState {
  Ring<ReceiveWqe> receives;
  ReceiveWqe receive;  // Taken by the message in progress, if `holds_receive`.
  bool holds_receive = false;
  std::optional<Operation> in_progress;
  std::uint32_t expected_psn = 0;
  std::uint32_t messages = 0;  // The MSN.
  bool nak_sent = false;       // One NAK a gap: later packets are dropped in silence.
  bool dropping = false;       // The rest of a UC message.
  bool established = false;
  std::uint64_t offset = 0;
  ibv_sge write_target{};
  Ring<ResponderResource> resources;  // The latest, whose duplicates alone are answered.
};

struct Qp : ibv_qp {
  // The rest of an ibv_qp_ex, and past it a flag that libibverbs' ibv_qp_to_qp_ex reads.
  std::array<std::byte, sizeof(ibv_qp_ex) - sizeof(ibv_qp) + 64> extension{};

  // `attr.qp_state` is the true state. As in libibverbs, `state` is only the last one asked for.
  ibv_qp_attr attr{};
  bool signals_all = false;
  bool reported_error = false;
  std::uint32_t last_stored_psn = psn_mask;  // It outlasts a reset, as on Soft-RoCE.
  Route route;
  RequesterState requester;
  ResponderState responder;
  Duration timer_queued = forever;
  std::uint32_t events_taken = 0;
  // Entries that point to it, in `send_cq` and in a different `recv_cq`.
  std::uint32_t unpolled_in_send_cq = 0;
  std::uint32_t unpolled_in_recv_cq = 0;
  int adapter = 0;
  std::uint8_t port_index = 0;
  bool ignores_own_multicast = false;
  bool lost_gid = false;  // The one that its path was set by.
  int process = 0;
  model::Pin pin;
  std::size_t windows = 0;  // Of type 2, bound through it.
  std::vector<std::pair<GidBytes, std::uint16_t>> groups;

  // An XRC_RECV QP belongs to its domain and to no context. Programs hold handles to it, and it
  // takes its PD, CQ and SRQ from each message.
  DomainId domain;
  std::vector<Qp*> handles;
  Qp* target = nullptr;  // In a handle.
  Xrcd* xrcd = nullptr;  // In a handle.

  std::uint32_t& unpolled_in(const Cq& cq) {
    return send_cq == &cq ? unpolled_in_send_cq : unpolled_in_recv_cq;
  }

  /// `least` is RTR for receiving, and RTS for sending.
  [[nodiscard]] bool allows_fast_path(ibv_qp_state least = IBV_QPS_RTS) const {
    return qp_type == IBV_QPT_RC && attr.qp_state >= least && attr.qp_state <= IBV_QPS_RTS &&
           uses_fast_paths;
  }
};

inline model::QpView view_of(Qp& qp) { return {qp.process, &qp, &qp.attr, qp.lost_gid}; }

inline Qp& real_qp(ibv_qp* native) {
  Qp& qp = as<Qp>(native);
  return qp.target != nullptr ? *qp.target : qp;
}

}  // namespace verbsim::detail::sim
