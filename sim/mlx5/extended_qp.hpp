// mlx5dv's additions to the `ibv_wr_*` calls.
#pragma once

#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <verbsim/core/detail/extended_posting.hpp>

#include "mlx5/creation.hpp"

namespace verbsim::mlx5 {

/// Those that are not simulated make `ibv_wr_complete` fail.
inline void install(ExtendedQp& extension, ibv_qp_ex* qp) {
  using detail::ExtendedPosting;
  extension.verbs = qp;
  extension.wr_set_dc_addr = [](mlx5dv_qp_ex* self, ibv_ah* path, std::uint32_t target,
                                std::uint64_t key) {
    ExtendedPosting::set_destination(static_cast<ExtendedQp*>(self)->verbs, path, target, key);
  };
  // perftest always calls this one. A DCI that was made without streams has only one.
  extension.wr_set_dc_addr_stream = [](mlx5dv_qp_ex* self, ibv_ah* path, std::uint32_t target,
                                       std::uint64_t key, std::uint16_t /*stream*/) {
    self->wr_set_dc_addr(self, path, target, key);
  };
  const auto refuse = [](auto*&... slots) {
    ((slots =
          [](mlx5dv_qp_ex* self, auto... /*arguments*/) {
            ExtendedPosting::refuse(static_cast<ExtendedQp*>(self)->verbs, EOPNOTSUPP);
          }),
     ...);
  };
  refuse(extension.wr_mr_interleaved, extension.wr_mr_list, extension.wr_mkey_configure,
         extension.wr_set_mkey_access_flags, extension.wr_set_mkey_layout_list,
         extension.wr_set_mkey_layout_interleaved, extension.wr_set_mkey_sig_block,
         extension.wr_raw_wqe, extension.wr_memcpy, extension.wr_set_mkey_crypto);
}

}  // namespace verbsim::mlx5
