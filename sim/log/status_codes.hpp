// The codes by which adapters tell one failed completion from another.
#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace verbsim::detail::log {

struct CodeOfStatus {
  std::uint32_t code;
  ibv_wc_status status;
};

/// From mlx5dv.h; mlx4 has the same.
inline constexpr auto syndromes = std::to_array<CodeOfStatus>({{0x01, IBV_WC_LOC_LEN_ERR},
                                                               {0x02, IBV_WC_LOC_QP_OP_ERR},
                                                               {0x04, IBV_WC_LOC_PROT_ERR},
                                                               {0x05, IBV_WC_WR_FLUSH_ERR},
                                                               {0x06, IBV_WC_MW_BIND_ERR},
                                                               {0x10, IBV_WC_BAD_RESP_ERR},
                                                               {0x11, IBV_WC_LOC_ACCESS_ERR},
                                                               {0x12, IBV_WC_REM_INV_REQ_ERR},
                                                               {0x13, IBV_WC_REM_ACCESS_ERR},
                                                               {0x14, IBV_WC_REM_OP_ERR},
                                                               {0x15, IBV_WC_RETRY_EXC_ERR},
                                                               {0x16, IBV_WC_RNR_RETRY_EXC_ERR}});

/// Mellanox does not publish these. They were seen beside their status in public reports.
inline constexpr auto vendor_codes =
    std::to_array<CodeOfStatus>({{0x69, IBV_WC_LOC_LEN_ERR},
                                 {0x33, IBV_WC_LOC_PROT_ERR},
                                 {0x51, IBV_WC_LOC_PROT_ERR},
                                 {0x52, IBV_WC_LOC_PROT_ERR},
                                 {0x53, IBV_WC_LOC_PROT_ERR},
                                 {0xf5, IBV_WC_WR_FLUSH_ERR},
                                 {0xf9, IBV_WC_WR_FLUSH_ERR},
                                 {0x78, IBV_WC_MW_BIND_ERR},
                                 {0x8a, IBV_WC_REM_INV_REQ_ERR},
                                 {0x88, IBV_WC_REM_ACCESS_ERR},
                                 {0x89, IBV_WC_REM_OP_ERR},
                                 {0x81, IBV_WC_RETRY_EXC_ERR},
                                 {0x87, IBV_WC_RNR_RETRY_EXC_ERR}});

inline std::optional<std::uint16_t> status_for(std::span<const CodeOfStatus> table,
                                               std::optional<std::uint64_t> code) {
  const auto found = std::ranges::find(table, code.value_or(0), &CodeOfStatus::code);
  return found != table.end() ? std::optional{static_cast<std::uint16_t>(found->status)}
                              : std::nullopt;
}

}  // namespace verbsim::detail::log
