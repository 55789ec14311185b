#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <cerrno>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/profile/detail/admission.hpp>

namespace verbsim::detail::sim {

/// A send or a write, with or without an immediate.
constexpr bool carries_data(ibv_wr_opcode opcode) {
  return static_cast<unsigned>(opcode) <= IBV_WR_SEND_WITH_IMM;
}

/// Whether this adapter carries out the opcode on this type of QP.
inline Refusal check_opcode(const Profile& profile, Transport transport, ibv_wr_opcode opcode) {
  const TransportTraits& traits = traits_of(transport);
  const auto needs = [&](bool of_adapter, bool of_type) {
    if (of_adapter && of_type) return Refusal{};
    return Refusal{
        EINVAL, fmt::format("{} has no {}", of_adapter ? traits.name : profile.name, name(opcode))};
  };
  switch (opcode) {
    case IBV_WR_SEND: return {};
    case IBV_WR_SEND_WITH_IMM: return needs(has_send_with_immediate(profile), true);
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return needs(true, traits.writes);
    case IBV_WR_RDMA_READ: return needs(true, traits.reads);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return needs(profile.atomics != IBV_ATOMIC_NONE, traits.atomics);
    case IBV_WR_BIND_MW: return needs(has_windows(profile), traits.connected);
    case IBV_WR_LOCAL_INV:
    case IBV_WR_SEND_WITH_INV:
      return needs(has_windows(profile),
                   !traits.datagram && (profile.invalidates_on_uc || traits.reliable));
    default: return {EINVAL, fmt::format("opcode {} is not simulated", static_cast<int>(opcode))};
  }
}

}  // namespace verbsim::detail::sim
