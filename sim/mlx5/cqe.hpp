// From completions to the CQEs that an mlx5 adapter writes.
#pragma once

#include <endian.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace verbsim::mlx5 {

/// The larger size. A ring of the smaller holds only `fields`.
struct Cqe {
  std::array<std::byte, 64> inlined{};
  mlx5_cqe64 fields{};
};

/// What a CQE says that `ibv_wc` does not.
struct CqeDetails {
  bool of_send = false;
  bool solicited = false;
  std::uint16_t wqe_counter = 0;
  std::uint8_t send_opcode = 0;
  std::uint32_t srq_number = 0;
  std::uint64_t timestamp = 0;
};

constexpr std::uint8_t syndrome_of(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_LOC_LEN_ERR: return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
    case IBV_WC_LOC_PROT_ERR: return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    case IBV_WC_WR_FLUSH_ERR: return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
    case IBV_WC_MW_BIND_ERR: return MLX5_CQE_SYNDROME_MW_BIND_ERR;
    case IBV_WC_BAD_RESP_ERR: return MLX5_CQE_SYNDROME_BAD_RESP_ERR;
    case IBV_WC_LOC_ACCESS_ERR: return MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR;
    case IBV_WC_REM_INV_REQ_ERR: return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
    case IBV_WC_REM_ACCESS_ERR: return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
    case IBV_WC_REM_OP_ERR: return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
    case IBV_WC_RETRY_EXC_ERR: return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
    case IBV_WC_RNR_RETRY_EXC_ERR: return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
    case IBV_WC_REM_ABORT_ERR: return MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR;
    default: return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
  }
}

/// For a send that was not posted through a ring.
constexpr std::uint8_t send_opcode_of(const ibv_wc& wc) {
  const bool immediate = (wc.wc_flags & IBV_WC_WITH_IMM) != 0;
  switch (wc.opcode) {
    case IBV_WC_RDMA_WRITE: return immediate ? MLX5_OPCODE_RDMA_WRITE_IMM : MLX5_OPCODE_RDMA_WRITE;
    case IBV_WC_RDMA_READ: return MLX5_OPCODE_RDMA_READ;
    case IBV_WC_COMP_SWAP: return MLX5_OPCODE_ATOMIC_CS;
    case IBV_WC_FETCH_ADD: return MLX5_OPCODE_ATOMIC_FA;
    case IBV_WC_BIND_MW:
    case IBV_WC_LOCAL_INV: return MLX5_OPCODE_UMR;
    default: return immediate ? MLX5_OPCODE_SEND_IMM : MLX5_OPCODE_SEND;
  }
}

constexpr bool is_atomic(const ibv_wc& wc) {
  return wc.opcode == IBV_WC_COMP_SWAP || wc.opcode == IBV_WC_FETCH_ADD;
}

/// Whether the request has filled a buffer of its own.
constexpr bool has_scattered(const ibv_wc& wc) {
  return wc.status == IBV_WC_SUCCESS &&
         (wc.opcode == IBV_WC_RECV || wc.opcode == IBV_WC_RDMA_READ || is_atomic(wc));
}

/// Returns the CQE's opcode.
inline unsigned describe_receive(const ibv_wc& wc, mlx5_cqe64& cqe) {
  constexpr std::uint32_t grh_in_buffer = 1U << 28U;
  cqe.byte_cnt = htobe32(wc.byte_len);
  cqe.slid = htobe16(wc.slid);
  cqe.flags_rqpn = htobe32(((wc.wc_flags & IBV_WC_GRH) != 0 ? grh_in_buffer : 0) |
                           (wc.sl & 15U) << 24U | wc.src_qp);
  if ((wc.wc_flags & IBV_WC_WITH_INV) != 0) {
    cqe.imm_inval_pkey = htobe32(wc.invalidated_rkey);
    return MLX5_CQE_RESP_SEND_INV;
  }
  if ((wc.wc_flags & IBV_WC_WITH_IMM) == 0) {
    cqe.imm_inval_pkey = htobe32(wc.pkey_index);
    return MLX5_CQE_RESP_SEND;
  }
  cqe.imm_inval_pkey = wc.imm_data;
  return wc.opcode == IBV_WC_RECV ? MLX5_CQE_RESP_SEND_IMM : MLX5_CQE_RESP_WR_IMM;
}

/// All but the ownership bit.
inline Cqe encode(const ibv_wc& wc, const CqeDetails& details) {
  Cqe whole;
  mlx5_cqe64& cqe = whole.fields;
  unsigned opcode = MLX5_CQE_REQ;
  if (wc.status != IBV_WC_SUCCESS) {
    mlx5_err_cqe error{};
    error.syndrome = syndrome_of(wc.status);
    error.vendor_err_synd = static_cast<std::uint8_t>(wc.vendor_err);
    cqe = std::bit_cast<mlx5_cqe64>(error);
    opcode = details.of_send ? MLX5_CQE_REQ_ERR : MLX5_CQE_RESP_ERR;
  } else {
    cqe.timestamp = htobe64(details.timestamp);
    if (!details.of_send) opcode = describe_receive(wc, cqe);
    if (has_scattered(wc)) cqe.byte_cnt = htobe32(wc.byte_len);
  }
  cqe.srqn_uidx = htobe32(details.srq_number);
  cqe.sop_drop_qpn = htobe32(unsigned{details.send_opcode} << 24U | wc.qp_num);
  cqe.wqe_counter = htobe16(details.wqe_counter);
  cqe.op_own = static_cast<std::uint8_t>(opcode << 4U | (details.solicited ? 2U : 0U));
  return whole;
}

/// Where a CQE takes that many bytes of data, which it then says that it has. Up to 32 take the
/// place of the sender's address, which a DCT's receiver needs.
inline std::span<std::byte> inline_scatter(Cqe& cqe, std::size_t bytes, std::size_t cqe_size,
                                           bool keeps_address) {
  if (bytes != 0 && bytes <= 32 && !keeps_address) {
    cqe.fields.op_own |= MLX5_INLINE_SCATTER_32;
    return std::as_writable_bytes(std::span{&cqe.fields, 1}).first(bytes);
  }
  if (bytes == 0 || bytes > cqe.inlined.size() || cqe_size != sizeof cqe) return {};
  cqe.fields.op_own |= MLX5_INLINE_SCATTER_64;
  return std::span{cqe.inlined}.first(bytes);
}

}  // namespace verbsim::mlx5
