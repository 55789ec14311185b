#pragma once

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>
#include <verbsim/cm/connection.hpp>

namespace verbsim {

/// A Connection that is being made, for code that must not block. ConnectionRequest::start_accept
/// gives the server's. Destroying it gives up the attempt. One thread at a time may use it.
class PendingConnection {
 public:
  /// Starts to connect `qp`, which is in RESET or INIT, and keeps it alive. The private data is
  /// copied. Throws as `poll` does.
  PendingConnection(const Device& device, const QueuePair<Rc>& qp, const SocketAddress& peer,
                    const ConnectOptions& options = {})
      : steps_(std::in_place, device, qp, peer, options, false) {}

  /// Takes each step whose event has come, or comes within `timeout`. After the last step it gives
  /// the connection, with the QP in RTS. Throws ConnectionError, or Error.
  /// Once it has done either, every call on this object throws std::logic_error.
  [[nodiscard]] std::optional<Connection> poll(Duration timeout = {}) {
    check_pending();
    detail::Connecting steps = *std::exchange(steps_, std::nullopt);
    if (steps.advance(timeout)) return Connection{std::move(steps)};
    steps_.emplace(std::move(steps));
    return std::nullopt;
  }

  /// Readable when `poll` has something to do. It becomes the Connection's. Throws as
  /// Device::event_fd does.
  [[nodiscard]] int fd() const { return detail::descriptor(wait_source().watched.fd); }

  /// How long an epoll loop may sleep before it calls `poll`, so that ConnectOptions::timeout
  /// holds.
  [[nodiscard]] Duration time_left() const {
    check_pending();
    const detail::Identifier& id = *steps_->id;
    return id.deadline == forever ? forever : std::max(id.deadline - id.now(), Duration{});
  }

 private:
  friend class ConnectionRequest<Rc>;
  friend class WaitSet;

  explicit PendingConnection(detail::Connecting steps) : steps_(std::move(steps)) {}

  void check_pending() const {
    if (!steps_ || !steps_->id)
      throw std::logic_error("this PendingConnection has already succeeded or failed");
  }

  [[nodiscard]] detail::WaitSource wait_source() const {
    check_pending();
    return detail::Identifier::wait_source(steps_->id);
  }

  std::optional<detail::Connecting> steps_;
};

}  // namespace verbsim
