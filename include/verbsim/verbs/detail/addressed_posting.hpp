#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <span>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/pages.hpp>
#include <verbsim/verbs/requests.hpp>

// Real DC and SRD queue pairs take requests only through the `ibv_wr_*` calls.
namespace verbsim::detail {

/// Gives the latest request its destination, in the vendor's way.
using SetAddress = void (*)(ibv_qp_ex*, const SendExtension&);

inline void add_operation(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const auto& [address, key] = wr.wr.rdma;
  const auto& atomic = wr.wr.atomic;
  qp->wr_id = wr.wr_id;
  qp->wr_flags = wr.send_flags;
  switch (wr.opcode) {
    case IBV_WR_SEND_WITH_IMM: ibv_wr_send_imm(qp, wr.imm_data); break;
    case IBV_WR_RDMA_WRITE: ibv_wr_rdma_write(qp, key, address); break;
    case IBV_WR_RDMA_WRITE_WITH_IMM: ibv_wr_rdma_write_imm(qp, key, address, wr.imm_data); break;
    case IBV_WR_RDMA_READ: ibv_wr_rdma_read(qp, key, address); break;
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      ibv_wr_atomic_fetch_add(qp, atomic.rkey, atomic.remote_addr, atomic.compare_add);
      break;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      ibv_wr_atomic_cmp_swp(qp, atomic.rkey, atomic.remote_addr, atomic.compare_add, atomic.swap);
      break;
    default: ibv_wr_send(qp);
  }
}

/// The wrapper's inline data is always in one piece.
inline void add_data(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  if ((wr.send_flags & IBV_SEND_INLINE) != 0 && wr.num_sge == 1) {
    ibv_wr_set_inline_data(qp, memory_at(wr.sg_list->addr), wr.sg_list->length);
  } else {
    ibv_wr_set_sge_list(qp, static_cast<std::size_t>(wr.num_sge), wr.sg_list);
  }
}

/// All of the chain is posted, or none of it. `set_address` may be null on the simulator.
inline Posted post_addressed(ibv_qp* native, std::span<ibv_send_wr> chain, const SendExtension& to,
                             SetAddress set_address) {
  // Such a QP is made with send operations, and so starts an ibv_qp_ex.
  auto* qp = reinterpret_cast<ibv_qp_ex*>(native);
  const bool simulated = ExtendedPosting::serves(*qp);
  ibv_wr_start(qp);
  for (const ibv_send_wr& wr : chain) {
    add_operation(qp, wr);
    if (simulated) {
      ExtendedPosting::set_destination(qp, to.ah, to.qp, to.key);
    } else {
      set_address(qp, to);
    }
    add_data(qp, wr);
  }
  const int error = ibv_wr_complete(qp);
  return {error, error == 0 ? chain.size() : 0};
}

}  // namespace verbsim::detail
