// The layouts of libefa's structs as of rdma-core 65, whatever the headers that verbsim is built
// with.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>

namespace verbsim::c_api::efa {

struct DeviceAttr {
  // Bits of `device_caps`.
  static constexpr std::uint32_t reads_and_writes = 1U << 0U | 1U << 3U;
  static constexpr std::uint32_t rnr_retry_and_sgid = 1U << 1U | 1U << 2U;

  std::uint64_t comp_mask;
  std::uint32_t max_sq_wr;
  std::uint32_t max_rq_wr;
  std::uint16_t max_sq_sge;
  std::uint16_t max_rq_sge;
  std::uint16_t inline_buf_size;
  std::uint16_t inline_buf_size_ex;
  std::uint32_t device_caps;
  std::uint32_t max_rdma_size;
};

struct SqDepthAttr {
  std::uint64_t comp_mask;
  std::uint32_t flags;
  std::uint32_t max_send_sge;
  std::uint32_t max_rdma_sge;
  std::uint32_t max_inline_data;
};

struct RqDepthAttr {
  std::uint64_t comp_mask;
  std::uint32_t max_recv_sge;
};

struct AhAttr {
  std::uint64_t comp_mask;
  std::uint16_t ahn;
  std::array<std::uint8_t, 6> reserved;
};

struct QpInitAttr {
  static constexpr std::uint64_t hints = 1;  // Of `wr_flags`.

  std::uint64_t comp_mask = 0;
  std::uint32_t driver_qp_type = 0;
  std::uint16_t flags = 0;
  std::uint8_t sl = 0;
  std::uint8_t reserved = 0;
  std::uint64_t wr_flags = 0;
};

struct CqInitAttr {
  static constexpr std::uint64_t with_sgid = 1;  // Of `wc_flags`.

  std::uint64_t comp_mask;
  std::uint64_t wc_flags;
  std::uint64_t flags;
  std::array<std::uint64_t, 4> external_memory;
};

struct Qp {
  std::uint64_t comp_mask;
  void (*wr_set_processing_hints)(Qp*, std::uint32_t);
};

struct Cq {
  std::uint64_t comp_mask;
  int (*wc_read_sgid)(Cq*, ibv_gid*);
  bool (*wc_is_unsolicited)(Cq*);
};

}  // namespace verbsim::c_api::efa
