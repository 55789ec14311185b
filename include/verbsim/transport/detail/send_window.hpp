#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

namespace verbsim::transport::detail {

/// The frames to one peer that it has not yet acknowledged, and which of them to post next.
class SendWindow {
 public:
  struct Slot {
    std::uint64_t sequence = 0;
    std::uint32_t payload = 0;
    bool in_flight = false;  // The adapter still owns the buffer.
  };

  explicit SendWindow(std::uint32_t depth) : slots_(depth) {}

  [[nodiscard]] bool has_room(std::uint32_t window) const {
    return filled_ - acknowledged_ < window && !slots_[filled_ % slots_.size()].in_flight;
  }
  [[nodiscard]] bool all_acknowledged() const { return acknowledged_ == filled_; }
  [[nodiscard]] std::uint64_t posted() const { return posted_; }
  [[nodiscard]] const Slot& operator[](std::uint64_t slot) const { return slots_[slot]; }

  /// Takes the next slot for a new frame.
  std::uint64_t fill(std::uint32_t payload) {
    const std::uint64_t slot = filled_ % slots_.size();
    slots_[slot] = {filled_++, payload};
    return slot;
  }

  /// The next slot to post, which then counts as in flight.
  std::optional<std::uint64_t> take_postable() {
    const std::uint64_t slot = posted_ % slots_.size();
    if (posted_ == filled_ || slots_[slot].in_flight) return std::nullopt;
    slots_[slot].in_flight = true;
    ++posted_;
    return slot;
  }

  /// Returns whether that was news. `arrived` is true of a successful RC send.
  bool completed(std::uint64_t slot, bool arrived) {
    slots_[slot].in_flight = false;
    if (!arrived || slots_[slot].sequence < arrived_) return false;
    arrived_ = slots_[slot].sequence + 1;
    return true;
  }

  /// Returns whether that was news.
  bool acknowledge(std::uint64_t count) {
    if (count <= acknowledged_ || count > filled_) return false;
    acknowledged_ = count;
    arrived_ = std::max(arrived_, count);
    posted_ = std::max(posted_, count);
    return true;
  }

  /// The peer has only the first `count` frames. Returns whether any will be sent again.
  bool rewind_to(std::uint64_t count) {
    if (count != acknowledged_ || posted_ == count) return false;
    posted_ = arrived_ = count;
    return true;
  }

  /// For a new QP. Returns whether any frame will be sent again.
  bool restart() {
    for (Slot& slot : slots_) slot.in_flight = false;
    const bool resends = posted_ > arrived_;
    posted_ = arrived_;
    return resends;
  }

 private:
  std::vector<Slot> slots_;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t arrived_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t filled_ = 0;
};

}  // namespace verbsim::transport::detail
