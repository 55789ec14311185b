#pragma once

#include <bit>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <verbsim/verbs/completion_queue.hpp>

namespace verbsim {

/// A completion, and when it happened.
struct TimedCompletion {
  Completion completion;  ///< As `poll` would have given it.
  /// By the adapter's clock, whose rate is `hca_core_clock` in `Device::extended_limits()`.
  std::uint64_t ticks = 0;
};

/// A CQ that can also say when each request completed.
class TimedCompletionQueue : public CompletionQueue {
 public:
  /// It takes what CompletionQueue does. Throws Error, also if the adapter has no timestamps.
  TimedCompletionQueue(const Device& device, int entries,
                       const CompletionChannel* channel = nullptr, int vector = 0)
      : CompletionQueue(device) {
    ibv_cq_init_attr_ex init{};
    init.cqe = static_cast<std::uint32_t>(entries);
    init.channel = channel != nullptr ? channel->native() : nullptr;
    init.comp_vector = static_cast<std::uint32_t>(vector);
    // mlx4 puts the timestamp where the sender's LID and SL would be.
    init.wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
                    IBV_WC_EX_WITH_SRC_QP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    ibv_cq_ex* cq = backend().create_cq_ex(device.native(), &init);
    if (cq == nullptr) throw context().failed("ibv_create_cq_ex", errno).cq(entries);
    own<&Backend::destroy_cq>(ibv_cq_ex_to_cq(cq), share(channel));
  }

  /// Nothing if the CQ is empty or broken. `source_lid` is not filled in.
  [[nodiscard]] std::optional<TimedCompletion> poll_timed() const {
    auto* cq = reinterpret_cast<ibv_cq_ex*>(native());
    ibv_poll_cq_attr plain{};
    if (ibv_start_poll(cq, &plain) != 0) return std::nullopt;
    ibv_wc wc{};
    wc.wr_id = cq->wr_id;
    wc.status = cq->status;
    wc.vendor_err = ibv_wc_read_vendor_err(cq);
    wc.qp_num = ibv_wc_read_qp_num(cq);
    if (wc.status == IBV_WC_SUCCESS) {
      wc.opcode = ibv_wc_read_opcode(cq);
      wc.byte_len = ibv_wc_read_byte_len(cq);
      wc.wc_flags = ibv_wc_read_wc_flags(cq);
      wc.imm_data = ibv_wc_read_imm_data(cq);
      wc.src_qp = ibv_wc_read_src_qp(cq);
    }
    const TimedCompletion timed{std::bit_cast<Completion>(wc), ibv_wc_read_completion_ts(cq)};
    ibv_end_poll(cq);
    return timed;
  }
};

}  // namespace verbsim
