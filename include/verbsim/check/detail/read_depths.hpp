#pragma once

#include <fmt/format.h>
#include <cstdint>
#include <optional>
#include <unordered_map>
#include <verbsim/check/detail/inventory.hpp>
#include <verbsim/core/backend.hpp>

namespace verbsim::detail {

/// Compares each QP's `max_rd_atomic` with its peer's `max_dest_rd_atomic`. It sees the setting of
/// a peer in the same context. Of any other, a simulated adapter learns it with the first answer.
class ReadDepths {
 public:
  ReadDepths(Inventory& inventory, Backend& backend) : inventory_(inventory), backend_(backend) {}

  void modified(ibv_qp* qp, const ibv_qp_attr& attr, int mask) {
    if ((mask & IBV_QP_STATE) != 0 && attr.qp_state == IBV_QPS_RESET) remove(qp->qp_num);
    if ((mask & (IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC)) == 0) return;
    End& end = ends_[qp->qp_num];
    end.qp = qp;
    if ((mask & IBV_QP_DEST_QPN) != 0) end.peer = attr.dest_qp_num;
    if ((mask & IBV_QP_MAX_DEST_RD_ATOMIC) != 0) end.inbound = attr.max_dest_rd_atomic;
    if ((mask & IBV_QP_MAX_QP_RD_ATOMIC) != 0) end.outbound = attr.max_rd_atomic;
    const auto peer = ends_.find(end.peer);
    if (peer == ends_.end() || peer->second.peer != qp->qp_num) return;
    compare(end, peer->second.inbound);
    compare(peer->second, end.inbound);
  }

  void remove(std::uint32_t number) { ends_.erase(number); }

  void polled(const ibv_wc& wc) {
    const auto found = ends_.find(wc.qp_num);
    if (found == ends_.end() || found->second.outbound == 0 || found->second.answered) return;
    const auto inbound = backend_.peers_read_depth(found->second.qp);
    found->second.answered = inbound.has_value();
    if (inbound) compare(found->second, *inbound);
  }

 private:
  struct End {
    ibv_qp* qp = nullptr;
    std::uint32_t peer = 0;
    std::uint8_t inbound = 0;
    std::uint8_t outbound = 0;
    bool answered = false;
  };

  void compare(const End& end, std::uint8_t inbound) {
    if (end.outbound <= inbound) return;
    inventory_.report(Misuse::read_depth_mismatch, end.qp, [&] {
      return fmt::format(
          "has max_rd_atomic {}, and its peer has max_dest_rd_atomic {}. With more reads in flight "
          "than that, it may get REM_INV_REQ_ERR. Use the peer's figure",
          end.outbound, inbound);
    });
  }

  Inventory& inventory_;
  Backend& backend_;
  std::unordered_map<std::uint32_t, End> ends_;
};

}  // namespace verbsim::detail
