#pragma once

#include <algorithm>
#include <cstdint>

// Credits are running totals, so a grant that is lost, repeated or late does no harm.
namespace verbsim::transport {

/// The sender's side: how many messages it may have begun.
class CreditBalance {
 public:
  /// Takes a CreditIssuer::total that has arrived. An older one changes nothing.
  void granted(std::uint64_t total) { granted_ = std::max(granted_, total); }
  /// Whether another message may begin.
  [[nodiscard]] bool available() const { return spent_ < granted_; }
  /// Call it as a message begins.
  void spend() { ++spent_; }
  /// Sent along, it shows the issuer whether this sender has run out.
  [[nodiscard]] std::uint64_t spent() const { return spent_; }

 private:
  std::uint64_t granted_ = 0;
  std::uint64_t spent_ = 0;
};

/// The receiver's side, for one sender: keeps it to `share` unconsumed messages.
class CreditIssuer {
 public:
  /// The first grant is the whole share.
  explicit CreditIssuer(std::uint64_t share) : share_(share), total_(share) {}

  /// Call it when the program has taken one of the sender's messages.
  void consumed() { total_ = std::max(total_, ++consumed_ + share_); }

  /// One message beyond the share. Give it when the receiver waits for a message that its sender
  /// has no credit for, or the two deadlock.
  void overdraw() { ++total_; }

  /// The grant to send.
  [[nodiscard]] std::uint64_t total() const { return total_; }

 private:
  std::uint64_t share_;
  std::uint64_t consumed_ = 0;
  std::uint64_t total_;
};

}  // namespace verbsim::transport
