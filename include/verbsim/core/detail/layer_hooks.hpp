#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <span>
#include <verbsim/core/detail/driver_qp.hpp>
#include <verbsim/core/detail/watched.hpp>
#include <verbsim/core/fault_points.hpp>

namespace verbsim::detail {

class ConnectionManager;
class EventSink;
class CallHooks;

/// The part of a Backend that only verbsim's own layers call.
class LayerHooks : public FaultPoints {
 public:
  /// As `create_qp_ex`, for DC and SRD.
  virtual ibv_qp* create_driver_qp(ibv_context* context, ibv_qp_init_attr_ex* attr,
                                   const DriverQp& driver) = 0;

  /// For a layer above the injector that wants to stand in a context's `ops`. The injector then
  /// keeps its own entries in `ops`, which must outlive the context.
  virtual void move_ops(ibv_context* context, ibv_context_ops& ops) { ops = context->ops; }

  /// Unlike `query_qp`, it lets no other actor run, and leaves `qp->state` alone.
  virtual ibv_qp_state state_of(ibv_qp* qp) = 0;
  /// The `max_dest_rd_atomic` of the QP's peer. Only the simulator knows, once the peer has
  /// answered.
  virtual std::optional<std::uint8_t> peers_read_depth(ibv_qp* /*qp*/) { return std::nullopt; }
  /// Marks the sources that are ready, and waits until `deadline` if none is. It may return early.
  virtual void wait_for_any(std::span<Watched> sources, Duration deadline) = 0;
  /// Ends the present or next wait for a completion, for news that comes by another route.
  virtual void wake() {}
  /// A poll found nothing. Backends whose processes take turns let another one run.
  virtual void yield() {}

  /// Null where rdma_cm is librdmacm's, which only programs that use it have to link.
  virtual ConnectionManager* connection_manager() { return nullptr; }
  /// Only an injector has the first, and only the simulator the second.
  virtual CallHooks* call_hooks() { return nullptr; }
  virtual EventSink* event_sink() { return nullptr; }
};

}  // namespace verbsim::detail
