#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>
#include <verbsim/device/objects.hpp>

#include "mlx5/cqe.hpp"
#include "mlx5/ring_memory.hpp"

namespace verbsim::mlx5 {

/// A CQ's ring in the program's memory, and its arming.
class CompletionRing {
 public:
  using Armed = detail::sim::Cq::Armed;

  /// A CQE as `ibv_poll_cq` gives it.
  struct Entry {
    ibv_wc wc{};
    Duration time{};
    bool purged = false;
  };

  /// `entries` is a power of two.
  CompletionRing(std::uint32_t entries, std::uint32_t cqe_size)
      : memory_(std::size_t{entries} * cqe_size), entries_(entries), cqe_size_(cqe_size) {
    for (std::uint32_t index = 0; index < entries; ++index)
      last_byte(index) = MLX5_CQE_INVALID << 4U;
  }

  void describe(mlx5dv_cq& out, std::uint32_t number) const {
    out = {memory_.ring().data(), memory_.record(), entries_, cqe_size_, memory_.uar(), number, 0};
  }

  [[nodiscard]] std::uint32_t cqe_size() const { return cqe_size_; }

  /// By the consumer index in the doorbell record.
  [[nodiscard]] bool is_full() const { return behind(memory_.read_record(0)) >= entries_; }

  /// The ownership bit flips with each lap, and lands last.
  void write(const Cqe& cqe, const Entry& entry, bool solicited) {
    const std::span bytes = std::as_bytes(std::span{&cqe, 1}).last(cqe_size_);
    std::memcpy(slot(produced_), bytes.data(), bytes.size() - 1);
    const auto owner = static_cast<std::uint8_t>((produced_ & entries_) != 0 ? 1 : 0);
    std::atomic_ref{last_byte(produced_)}.store(cqe.fields.op_own | owner,
                                                std::memory_order_release);
    if (completions_.size() < entries_) completions_.emplace_back();
    completions_[produced_++ % entries_] = entry;
    if (solicited) after_solicited_ = produced_;
    owes_event_ |= armed_ == Armed::any || (armed_ == Armed::solicited && solicited);
  }

  /// For ibv_poll_cq, which has a consumer index of its own. `time` becomes the last entry's.
  int poll(std::span<ibv_wc> into, Duration& time) {
    const std::uint32_t before = polled_;
    std::size_t count = 0;
    while (count < into.size() && polled_ != produced_) {
      const Entry& entry = completions_[polled_++ % entries_];
      if (entry.purged) continue;
      into[count++] = entry.wc;
      time = entry.time;
    }
    if (polled_ != before) memory_.write_record(0, polled_ & index_mask);
    return static_cast<int>(count);
  }

  /// Hides a QP's entries from `poll`. A program that reads the ring cleans it for itself.
  void purge(std::uint32_t qp) {
    for (std::uint32_t back = std::min(produced_ - polled_, entries_); back > 0; --back) {
      Entry& entry = completions_[(produced_ - back) % entries_];
      entry.purged |= entry.wc.qp_num == qp;
    }
  }

  /// For ibv_req_notify_cq.
  void arm(Armed wanted) { arm(wanted, polled_); }

  /// Whether an event is due, which then disarms the CQ. It first looks at the UAR's doorbell.
  bool take_event() {
    const std::atomic_ref doorbell{
        *reinterpret_cast<std::uint64_t*>(memory_.uar() + MLX5_CQ_DOORBELL)};
    // A doorbell has the CQ's number, and so is never 0.
    if (doorbell.load(std::memory_order_relaxed) != 0) {
      const auto command = static_cast<std::uint32_t>(be64toh(doorbell.exchange(0)) >> 32U);
      arm((command & MLX5_CQ_DB_REQ_NOT_SOL) != 0 ? Armed::solicited : Armed::any, command);
    }
    if (owes_event_) armed_ = Armed::no;
    return std::exchange(owes_event_, false);
  }

 private:
  static constexpr std::uint32_t index_mask = 0xffffff;

  [[nodiscard]] std::uint32_t behind(std::uint32_t index) const {
    return (produced_ - index) & index_mask;
  }

  /// Entries that the program has yet to read count as new.
  void arm(Armed wanted, std::uint32_t consumed) {
    armed_ = std::max(armed_, wanted);
    const std::uint32_t awaited = wanted == Armed::any ? produced_ : after_solicited_;
    owes_event_ |= wanted != Armed::no && produced_ - awaited < behind(consumed);
  }

  [[nodiscard]] std::byte* slot(std::uint32_t index) const {
    return &memory_.ring()[std::size_t{index % entries_} * cqe_size_];
  }
  [[nodiscard]] std::uint8_t& last_byte(std::uint32_t index) const {
    return *reinterpret_cast<std::uint8_t*>(slot(index) + cqe_size_ - 1);
  }

  RingMemory memory_;
  std::uint32_t entries_;
  std::uint32_t cqe_size_;
  std::vector<Entry> completions_;  // As the ring has them.
  std::uint32_t produced_ = 0;
  std::uint32_t polled_ = 0;
  std::uint32_t after_solicited_ = 0;
  Armed armed_ = Armed::no;
  bool owes_event_ = false;
};

}  // namespace verbsim::mlx5
