#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/connecting.hpp>
#include <verbsim/verbs/queue_pair.hpp>

namespace verbsim {

namespace detail {

/// A QP that is already in RTS serves any number of peers.
inline void activate_for_cm(QueuePair<Ud>& qp) {
  if (qp.native()->state == IBV_QPS_RTS) return;
  qp.modify(Ud::Init{.qkey = RDMA_UDP_QKEY});
  qp.activate();
}

}  // namespace detail

template <detail::Connectable Transport>
class ConnectionRequest;

/// An RC queue pair's connection through rdma_cm. Destroying it disconnects. It keeps the QP alive.
/// One thread at a time may use it.
class Connection {
 public:
  /// Takes `qp` from RESET or INIT to RTS. Throws ConnectionError, or Error.
  Connection(const Device& device, const QueuePair<Rc>& qp, const SocketAddress& peer,
             const ConnectOptions& options = {})
      : Connection(detail::Connecting{device, qp, peer, options, true}) {}

  /// What the peer sent. InfiniBand and RoCE pad it with zeros.
  [[nodiscard]] std::span<const std::byte> private_data() const { return private_data_; }
  /// The other end's address.
  [[nodiscard]] SocketAddress peer() const {
    return detail::Identifier::shown(id_->id()->route.addr.dst_addr);
  }

  /// Puts the QP in error, which flushes it, and tells the peer. It does not wait.
  void disconnect() const {
    id_->check("ibv_modify_qp", detail::advance(id_->with(qp_.get()), IBV_QPS_ERR));
    try {
      id_->ask("rdma_disconnect", &detail::ConnectionManager::disconnect);
    } catch (const Error& error) {
      // The device is gone, and the connection with it.
      if (error.code() != ENXIO) throw;
    }
  }

  /// Whether the peer has disconnected or died, or answered `disconnect`, within `timeout`.
  /// The QP is then in error too.
  bool disconnected(Duration timeout = {}) {
    if (!disconnected_ && id_->next_event(timeout)) {
      disconnected_ = true;
      disconnect();
    }
    // Later events would keep it ready for ever.
    if (disconnected_) id_->drop_events();
    return disconnected_;
  }

  /// Readable when `disconnected` has news. It is as Device::event_fd, and throws as that does.
  [[nodiscard]] int fd() const { return detail::descriptor(wait_source().watched.fd); }

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  Connection(Connection&&) noexcept = default;
  Connection& operator=(Connection&&) noexcept = default;
  ~Connection() = default;

 private:
  friend class ConnectionRequest<Rc>;
  friend class PendingConnection;
  friend class WaitSet;

  /// It takes the steps that are left.
  explicit Connection(detail::Connecting steps) {
    steps.advance(forever);
    qp_ = std::move(steps.qp);
    id_ = std::move(steps.id);
    private_data_ = std::move(steps.private_data);
  }

  [[nodiscard]] detail::WaitSource wait_source() const {
    return detail::Identifier::wait_source(id_);
  }

  std::shared_ptr<ibv_qp> qp_;
  std::shared_ptr<detail::Identifier> id_;
  std::vector<std::byte> private_data_;
  bool disconnected_ = false;
};

/// A UD queue pair that a listener named.
struct FoundService {
  QpAddress address;                    ///< For an AddressHandle.
  std::vector<std::byte> private_data;  ///< What the listener's side sent.
};

/// Asks a `Listener<Ud>` for its QP, and takes `qp` from RESET or INIT to RTS with rdma_cm's Q_Key.
inline FoundService find_service(const Device& device, QueuePair<Ud>& qp, const SocketAddress& peer,
                                 const ConnectOptions& options = {}) {
  detail::Identifier id{device, RDMA_PS_UDP};
  id.reach(peer, qp.port(), options);
  rdma_conn_param offer = id.offer("rdma_connect", qp.native(), options);
  id.ask("rdma_connect", &detail::ConnectionManager::connect, &offer);
  const detail::CmEvent event =
      id.expect("rdma_connect", RDMA_CM_EVENT_ESTABLISHED, options.timeout);
  detail::activate_for_cm(qp);
  const rdma_ud_param& found = event.native.param.ud;
  return {{.gid = detail::to_gid(found.ah_attr.grh.dgid),
           .lid = found.ah_attr.dlid,
           .number = found.qp_num,
           .qkey = found.qkey},
          detail::Identifier::private_data(event)};
}

}  // namespace verbsim
