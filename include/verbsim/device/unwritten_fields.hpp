#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <verbsim/device/objects.hpp>
#include <verbsim/profile/detail/queue_layout.hpp>

// A provider leaves some fields of a successful completion as they were in the program's array.
// Here those hold junk, so that code which trusts them fails as it would on hardware. Software
// drivers copy the whole struct.
namespace verbsim::detail::sim {

inline constexpr std::uint32_t junk = 0xdeadbeef;

inline void spoil_addressing(ibv_wc& wc) {
  wc.pkey_index = wc.slid = junk & 0xffffU;
  wc.sl = wc.dlid_path_bits = junk & 0xffU;
}

/// `wc` has its opcode.
inline void spoil_unwritten_of_send(const Profile& profile, const Qp& qp, ibv_wc& wc) {
  const bool intel = is_irdma(profile.layout);
  if (!intel && !is_mellanox(profile.layout)) return;
  spoil_addressing(wc);
  wc.vendor_err = wc.imm_data = junk;
  wc.src_qp = intel ? qp.qp_num : junk;
  if (intel || wc.opcode == IBV_WC_RDMA_READ) return;
  wc.byte_len = wc.opcode == IBV_WC_COMP_SWAP || wc.opcode == IBV_WC_FETCH_ADD ? 8 : junk;
}

inline void spoil_unwritten_of_receive(const Profile& profile, const Qp& qp, ibv_wc& wc) {
  const bool intel = is_irdma(profile.layout);
  if (intel || is_mellanox(profile.layout)) wc.vendor_err = wc.imm_data = junk;
  if (!intel) return;
  spoil_addressing(wc);
  wc.src_qp = qp.qp_num;
}

}  // namespace verbsim::detail::sim
