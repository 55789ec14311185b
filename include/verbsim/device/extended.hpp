#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <utility>
#include <verbsim/core/detail/extended_polling.hpp>
#include <verbsim/device/opcodes.hpp>

namespace verbsim::detail::sim {

// Which requests for extended CQs and QPs the adapter takes.

/// A capability flag of the kernel's, for which verbs.h has no name.
inline constexpr std::uint64_t block_multicast_loopback = 1U << 22U;

constexpr bool ignores_overrun(const ibv_cq_init_attr_ex& attr) {
  return (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 &&
         (attr.flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0;
}

inline Refusal check_extended(const Profile& profile, const ibv_cq_init_attr_ex& attr) {
  if (!profile.has_extended_polling) return lacks(profile, "extended CQs");
  constexpr std::uint64_t timestamp = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
  if ((attr.wc_flags & timestamp) != 0 && profile.timestamp_mask == 0)
    return lacks(profile, "completion timestamps");
  if ((attr.wc_flags & timestamp) != 0 && profile.layout == QueueLayout::mlx4 &&
      (attr.wc_flags & (IBV_WC_EX_WITH_SLID | IBV_WC_EX_WITH_SL)) != 0)
    return {EOPNOTSUPP, "on mlx4 the timestamp takes the place of the SLID and SL"};
  if ((attr.wc_flags & ~(timestamp | IBV_WC_STANDARD_FLAGS)) != 0)
    return {EOPNOTSUPP, "only the standard fields of a completion and its timestamp are simulated"};
  if ((attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_PD) != 0 && !profile.has_parent_domains)
    return lacks(profile, "parent domains");
  if (has_srd(profile) && ignores_overrun(attr)) return lacks(profile, "CQs that ignore overruns");
  if (attr.comp_mask >= 2 * IBV_CQ_INIT_ATTR_MASK_PD) return {EINVAL, "comp_mask has unknown bits"};
  return {};
}

inline Refusal check_extended(const Profile& profile, const ibv_qp_init_attr_ex& attr,
                              Transport transport) {
  const auto has = [&](unsigned field) { return (attr.comp_mask & field) != 0; };
  constexpr unsigned known = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD |
                             IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (has(~known))
    return {EOPNOTSUPP, fmt::format("comp_mask {:#x} is not simulated", attr.comp_mask & ~known)};
  const bool may_block =
      transport == Transport::ud && has_capability(profile, block_multicast_loopback);
  if (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) &&
      (attr.create_flags & ~(may_block ? unsigned{IBV_QP_CREATE_BLOCK_SELF_MCAST_LB} : 0)) != 0) {
    return {EOPNOTSUPP,
            fmt::format("create_flags {:#x} is not simulated for this QP", attr.create_flags)};
  }
  if (transport == Transport::xrc_recv) {
    return has(IBV_QP_INIT_ATTR_XRCD) && attr.xrcd != nullptr
               ? Refusal{}
               : Refusal{EINVAL, "an XRC_RECV QP needs an XRC domain"};
  }
  if (!has(IBV_QP_INIT_ATTR_PD) || attr.pd == nullptr) return {EINVAL, "a QP needs a PD"};
  if (!has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) return {};
  if (!profile.has_extended_posting) return lacks(profile, "ibv_wr_* calls");
  // Bit N of the flags stands for opcode N.
  for (auto ops = attr.send_ops_flags; ops != 0; ops &= ops - 1) {
    const auto opcode = static_cast<ibv_wr_opcode>(std::min(std::countr_zero(ops), 15));
    if (Refusal no = check_opcode(profile, transport, opcode))
      return {EOPNOTSUPP, std::move(no.reason)};
  }
  return {};
}

}  // namespace verbsim::detail::sim
