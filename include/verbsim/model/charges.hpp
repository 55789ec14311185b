#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <verbsim/model/pinned_memory.hpp>
#include <verbsim/profile/detail/admission.hpp>

// What each sort of object pins. A queue that the profile refuses pins nothing.
namespace verbsim::detail::model {

inline Charge region_charge(const void* address, std::size_t length, unsigned access) {
  const bool pins = (access & IBV_ACCESS_ON_DEMAND) == 0;
  return {pins ? bytes_pinned_for(reinterpret_cast<std::uintptr_t>(address), length) : 0};
}

/// The outcome of ibv_rereg_mr.
struct Reregistration {
  Reregistration(const ibv_mr& region, unsigned old_access, int flags, const void* address,
                 std::size_t length, unsigned new_access)
      : access((flags & IBV_REREG_MR_CHANGE_ACCESS) != 0 ? new_access : old_access) {
    const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
    charge = moves ? region_charge(address, length, access)
                   : region_charge(region.addr, region.length, access);
    if (moves || ((access ^ old_access) & IBV_ACCESS_ON_DEMAND) != 0) extra = charge;
  }

  unsigned access;
  Charge charge;
  /// New pages are pinned before the old ones are released.
  Charge extra;
};

inline Charge queue_charge(const Profile& profile, const ibv_context* context,
                           std::uint64_t bytes) {
  return {bytes, is_mellanox(profile.layout) ? context : nullptr};
}

inline Charge cq_charge(const Profile& profile, const ibv_context* context, int entries) {
  if (admit_cq(profile, entries)) return {};
  return queue_charge(profile, context,
                      lay_out_cq(profile.layout, static_cast<std::uint32_t>(entries)).pinned);
}

inline Charge srq_charge(const Profile& profile, const ibv_context* context,
                         const ibv_srq_attr& attr) {
  if (admit_srq(profile, attr)) return {};
  return queue_charge(profile, context, lay_out_srq(profile, attr).pinned);
}

inline Charge qp_charge(const Profile& profile, const ibv_context* context, const QpShape& shape) {
  if (admit_qp(profile, shape)) return {};
  return queue_charge(profile, context, lay_out_qp(profile.layout, shape).pinned);
}

}  // namespace verbsim::detail::model
