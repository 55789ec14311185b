#pragma once

#include <rdma/rdma_cma.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/core/error.hpp>
#include <verbsim/verbs/transitions.hpp>

namespace verbsim {

/// An address in rdma_cm's port space.
struct SocketAddress {
  std::string ip;          ///< Numeric, IPv4 or IPv6.
  std::uint16_t port = 0;  ///< In host byte order.
};

/// For connecting and for accepting. On UD only the first two apply.
struct ConnectOptions {
  /// At most 56 bytes when connecting and 196 when accepting; on UD, 180 and 136.
  std::span<const std::byte> private_data{};
  /// For each step. rdma_cm itself gives up on a silent peer after about 100 s.
  Duration timeout = forever;
  /// The connecting side's `count` holds for both. `rnr_count` is what the peer's sends get.
  Retries retries{};
  std::uint8_t inbound_reads = 4;   ///< The peer's reads and atomics that may be in flight.
  std::uint8_t outbound_reads = 4;  ///< This side's. It is lowered to what the peer allows.
};

/// rdma_cm answered with another event than the one awaited.
class ConnectionError : public Error {
 public:
  /// The wrapper makes these.
  ConnectionError(FailedCall failure, rdma_cm_event_type event, int status,
                  std::vector<std::byte> private_data)
      : Error(std::move(failure)),
        event_(event),
        status_(status),
        private_data_(std::make_shared<const std::vector<std::byte>>(std::move(private_data))) {}

  /// The event that came, such as `RDMA_CM_EVENT_REJECTED`.
  [[nodiscard]] rdma_cm_event_type event() const noexcept { return event_; }
  /// A negated errno value, or a reject reason: 8 if nothing listens, 28 if the peer refused.
  [[nodiscard]] int status() const noexcept { return status_; }
  /// What the peer sent with its rejection.
  [[nodiscard]] std::span<const std::byte> private_data() const noexcept { return *private_data_; }

 private:
  rdma_cm_event_type event_;
  int status_;
  std::shared_ptr<const std::vector<std::byte>> private_data_;
};

}  // namespace verbsim
