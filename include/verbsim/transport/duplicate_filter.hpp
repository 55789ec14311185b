#pragma once

#include <cstdint>

namespace verbsim::transport {

/// Whether a message is the one that is due, has been delivered before, or has come after a gap.
enum class Arrival : std::uint8_t { next, duplicate, early };

/// Lets messages numbered from 0 through once and in order.
///
/// A send that failed may have arrived with only its ACK lost, so whoever resends after a
/// reconnect needs one of these at the receiver, kept across connections.
class DuplicateFilter {
 public:
  /// Deliver the message only if the answer is `next`.
  [[nodiscard]] Arrival accept(std::uint64_t sequence) {
    if (sequence < expected_) return Arrival::duplicate;
    if (sequence > expected_) return Arrival::early;
    ++expected_;
    return Arrival::next;
  }

  /// Also the number delivered, and so the acknowledgement to send.
  [[nodiscard]] std::uint64_t expected() const { return expected_; }

 private:
  std::uint64_t expected_ = 0;
};

}  // namespace verbsim::transport
