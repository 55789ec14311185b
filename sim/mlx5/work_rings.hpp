// The send, receive and shared receive rings that a program writes its WQEs into.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "mlx5/ring_memory.hpp"
#include "mlx5/wqe.hpp"

namespace verbsim::mlx5 {

/// The `wr_id` of a request that came from a ring. Its tag tells it from those that verbs posted.
struct RingId {
  bool of_send = false;
  std::uint16_t counter = 0;

  static constexpr std::uint64_t tag = 0x6d6c'7835'0000'0000;

  [[nodiscard]] constexpr std::uint64_t packed() const {
    return tag | (of_send ? 1U << 16U : 0U) | counter;
  }
  static constexpr std::optional<RingId> unpack(std::uint64_t id) {
    if (id >> 17U != tag >> 17U) return std::nullopt;
    return RingId{(id >> 16U & 1U) != 0, static_cast<std::uint16_t>(id)};
  }
};

class SendRing {
 public:
  /// What the CQE of a WQE will need.
  struct Fetched {
    std::uint8_t opcode = 0;
    bool signalled = false;
    ibv_sge only_buffer{};  // Empty unless it has just one.
  };

  /// `blocks` is 0 or a power of two.
  SendRing(std::uint32_t blocks, const SendQueueInfo& queue)
      : memory_(blocks * block_size), queue_(queue), fetched_(blocks) {}

  /// Its doorbell record serves the QP's receive ring too.
  [[nodiscard]] const RingMemory& memory() const { return memory_; }
  [[nodiscard]] std::size_t blocks() const { return fetched_.size(); }

  /// The next request that the doorbell record covers. It lasts until the decoder's next.
  ibv_send_wr* fetch(SendDecoder& decoder) {
    const auto rung = static_cast<std::uint16_t>(memory_.read_record(MLX5_SND_DBR) - counter_);
    if (rung == 0 || fetched_.empty()) return nullptr;
    const auto [wr, size, opcode] = decoder.decode(memory_.ring(), counter_, rung, queue_);
    wr.wr_id = RingId{true, counter_}.packed();
    fetched_[counter_ % blocks()] = {opcode, (wr.send_flags & IBV_SEND_SIGNALED) != 0,
                                     wr.num_sge == 1 ? *wr.sg_list : ibv_sge{}};
    counter_ = static_cast<std::uint16_t>(counter_ + size);
    return &wr;
  }

  [[nodiscard]] Fetched fetched(std::uint16_t counter) const {
    return fetched_.empty() ? Fetched{} : fetched_[counter % blocks()];
  }

  void reset() {
    counter_ = 0;
    memory_.write_record(MLX5_SND_DBR, 0);
  }

 private:
  RingMemory memory_;
  SendQueueInfo queue_;
  std::vector<Fetched> fetched_;
  std::uint16_t counter_ = 0;
};

/// A QP's WQEs are taken in turn. An SRQ's are a list, in which each names the next.
class ReceiveRing {
 public:
  /// A QP's. `entries` is 0 or a power of two.
  ReceiveRing(std::uint32_t entries, std::uint32_t stride, const RingMemory& with_record)
      : memory_(std::size_t{entries} * stride),
        record_(&with_record),
        entries_(entries),
        stride_(stride) {}

  /// An SRQ's.
  ReceiveRing(std::uint32_t entries, std::uint32_t stride) : ReceiveRing(entries, stride, memory_) {
    for (std::uint32_t index = 0; index < entries; ++index) {
      mlx5_wqe_srq_next_seg link{};
      link.next_wqe_index = htobe16(static_cast<std::uint16_t>((index + 1) % entries));
      std::memcpy(wqe(index).data(), &link, sizeof link);
    }
  }

  [[nodiscard]] const RingMemory& memory() const { return memory_; }
  [[nodiscard]] std::uint32_t entries() const { return entries_; }
  [[nodiscard]] std::uint32_t stride() const { return stride_; }

  /// The next request that the doorbell record covers. It lasts until the next call.
  ibv_recv_wr* fetch() {
    if (static_cast<std::uint16_t>(record_->read_record(MLX5_RCV_DBR)) == count_ || entries_ == 0)
      return nullptr;
    const std::uint16_t counter = is_list() ? head_ : count_;
    ++count_;
    if (is_list()) {
      head_ = static_cast<std::uint16_t>(
          be16toh(load<mlx5_wqe_srq_next_seg>(wqe(counter)).next_wqe_index) % entries_);
    }
    const std::span list = buffers(counter);
    wr_ = {RingId{false, counter}.packed(), nullptr, list.data(), static_cast<int>(list.size())};
    return &wr_;
  }

  /// They last until the next call of this or `fetch`.
  std::span<ibv_sge> buffers(std::uint16_t counter) {
    if (entries_ == 0) return {};
    return decode_scatter_list(wqe(counter).subspan(is_list() ? segment_size : 0), sges_);
  }

  void reset() {
    count_ = 0;
    record_->write_record(MLX5_RCV_DBR, 0);
  }

 private:
  [[nodiscard]] bool is_list() const { return record_ == &memory_; }

  [[nodiscard]] std::span<std::byte> wqe(std::uint32_t counter) const {
    return memory_.ring().subspan(std::size_t{counter % entries_} * stride_, stride_);
  }

  RingMemory memory_;
  const RingMemory* record_;
  std::uint32_t entries_;
  std::uint32_t stride_;
  std::uint16_t count_ = 0;
  std::uint16_t head_ = 0;
  ibv_recv_wr wr_{};
  std::vector<ibv_sge> sges_ = std::vector<ibv_sge>(stride_ / segment_size);
};

}  // namespace verbsim::mlx5
