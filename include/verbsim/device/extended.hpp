#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <utility>
#include <verbsim/core/detail/extended_polling.hpp>
#include <verbsim/device/posting.hpp>

// Which requests for extended CQs and QPs the adapter takes.
namespace verbsim::detail::sim {

inline Refusal check_extended(const ibv_cq_init_attr_ex& attr) {
  if (!ExtendedPolling::serves(attr))
    return {EOPNOTSUPP, "only the standard fields of a completion are simulated"};
  if ((attr.comp_mask & ~unsigned{IBV_CQ_INIT_ATTR_MASK_FLAGS}) != 0)
    return {EOPNOTSUPP, "parent domains are not simulated"};
  return {};
}

inline Refusal check_extended(const Profile& profile, const ibv_qp_init_attr_ex& attr) {
  const auto has = [&](unsigned field) { return (attr.comp_mask & field) != 0; };
  constexpr unsigned known =
      IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (has(~known))
    return {EOPNOTSUPP, fmt::format("comp_mask {:#x} is not simulated", attr.comp_mask & ~known)};
  if (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0) {
    return {EOPNOTSUPP, fmt::format("create_flags {:#x} is not simulated", attr.create_flags)};
  }
  if (!has(IBV_QP_INIT_ATTR_PD) || attr.pd == nullptr) return {EINVAL, "a QP needs a PD"};
  // Bit N of the flags stands for opcode N.
  for (auto ops = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) ? attr.send_ops_flags : 0; ops != 0;
       ops &= ops - 1) {
    const auto opcode = static_cast<ibv_wr_opcode>(std::min(std::countr_zero(ops), 15));
    if (Refusal no = check_opcode(profile, attr.qp_type, opcode))
      return {EOPNOTSUPP, std::move(no.reason)};
  }
  return {};
}

}  // namespace verbsim::detail::sim
