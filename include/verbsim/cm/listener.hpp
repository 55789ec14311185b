#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>
#include <verbsim/cm/connection.hpp>
#include <verbsim/cm/pending_connection.hpp>

namespace verbsim {

template <detail::Connectable Transport>
class Listener;

/// A peer that waits for an answer. Destroying the request rejects it.
template <detail::Connectable Transport>
class ConnectionRequest {
 public:
  /// What the peer sent. InfiniBand and RoCE pad it with zeros.
  [[nodiscard]] std::span<const std::byte> private_data() const { return private_data_; }
  /// The address that the request came from.
  [[nodiscard]] const SocketAddress& peer() const { return peer_; }

  /// Takes `qp` from RESET or INIT to RTS, and waits for the peer's confirmation. The peer may send
  /// at once, so post receives first.
  [[nodiscard]] Connection accept(const QueuePair<Rc>& qp, const ConnectOptions& options = {}) &&
    requires std::same_as<Transport, Rc>
  {
    return Connection{answer(qp, options)};
  }

  /// As `accept`, but it returns before the peer's confirmation.
  [[nodiscard]] PendingConnection start_accept(const QueuePair<Rc>& qp,
                                               const ConnectOptions& options = {}) &&
    requires std::same_as<Transport, Rc>
  {
    return PendingConnection{answer(qp, options)};
  }

  /// Names `qp` to the peer, and takes it from RESET or INIT to RTS with rdma_cm's Q_Key.
  void accept(QueuePair<Ud>& qp, const ConnectOptions& options = {}) &&
    requires std::same_as<Transport, Ud>
  {
    id_->check_port("rdma_accept", qp.port());
    detail::activate_for_cm(qp);
    rdma_conn_param offer = id_->offer("rdma_accept", qp.native(), options);
    id_->ask("rdma_accept", &detail::ConnectionManager::accept, &offer);
  }

  /// With at most 148 bytes, or 136 on UD.
  void reject(std::span<const std::byte> private_data = {}) && {
    id_->ask("rdma_reject", &detail::ConnectionManager::reject, private_data.data(),
             id_->length_of("rdma_reject", private_data));
  }

 private:
  friend class Listener<Transport>;

  ConnectionRequest(const detail::Identifier& listener, const detail::CmEvent& event)
      : id_(std::make_unique<detail::Identifier>(listener, event.native.id)),
        private_data_(detail::Identifier::private_data(event)),
        peer_(detail::Identifier::shown(event.native.id->route.addr.dst_addr)),
        most_outbound_reads_(event.native.param.conn.initiator_depth) {
    id_->concerns(peer_);
  }

  detail::Connecting answer(const QueuePair<Rc>& qp, const ConnectOptions& options) {
    return {std::move(id_), qp, options, private_data_, most_outbound_reads_};
  }

  std::unique_ptr<detail::Identifier> id_;
  std::vector<std::byte> private_data_;
  SocketAddress peer_;
  std::uint8_t most_outbound_reads_;
};

/// Listens in rdma_cm's TCP port space for Rc, or its UDP port space for Ud. Any threads may use it
/// at once. Its calls throw Error.
template <detail::Connectable Transport>
class Listener {
 public:
  /// "0.0.0.0" means every address, and port 0 any free port.
  Listener(const Device& device, const SocketAddress& address, int backlog = 128)
      : id_(std::make_shared<detail::Identifier>(device, detail::port_space<Transport>)) {
    id_->concerns(address);
    sockaddr_storage native = detail::Identifier::native(address);
    id_->ask("rdma_bind_addr", &detail::ConnectionManager::bind,
             reinterpret_cast<sockaddr*>(&native));
    id_->check_device("rdma_bind_addr");
    id_->ask("rdma_listen", &detail::ConnectionManager::listen, backlog);
  }

  /// Where it listens, with the port that was chosen.
  [[nodiscard]] SocketAddress address() const {
    return detail::Identifier::shown(id_->id()->route.addr.src_addr);
  }

  /// The next request, if one comes within `timeout`.
  [[nodiscard]] std::optional<ConnectionRequest<Transport>> next(Duration timeout = forever) const {
    const auto event = id_->next_event(timeout);
    if (!event) return std::nullopt;
    // A listener's other events say that its device or address is gone.
    if (event->native.event != RDMA_CM_EVENT_CONNECT_REQUEST) id_->check("rdma_listen", ENODEV);
    return ConnectionRequest<Transport>{*id_, *event};
  }

  /// Readable while `next` has a request. It is as Device::event_fd, and throws as that does.
  [[nodiscard]] int fd() const { return detail::descriptor(wait_source().watched.fd); }

  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  Listener(Listener&&) noexcept = default;
  Listener& operator=(Listener&&) noexcept = default;
  ~Listener() = default;

 private:
  friend class WaitSet;

  [[nodiscard]] detail::WaitSource wait_source() const {
    return detail::Identifier::wait_source(id_);
  }

  std::shared_ptr<detail::Identifier> id_;
};

}  // namespace verbsim
