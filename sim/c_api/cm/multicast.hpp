// Joining and leaving multicast groups. The QP is attached as the program reads the join's event.
#pragma once

#include <algorithm>
#include <cerrno>
#include <mutex>
#include "c_api/cm/events.hpp"

namespace verbsim::c_api::cm {

inline int join(Id& id, rdma_cm_join_mc_attr_ex* group, void* context) {
  if (group->comp_mask >= RDMA_CM_JOIN_MC_ATTR_RESERVED) return ENOTSUP;
  const detail::IpAddress address = (group->comp_mask & RDMA_CM_JOIN_MC_ATTR_ADDRESS) != 0
                                        ? detail::IpAddress::of(group->addr)
                                        : detail::IpAddress{};
  if ((group->comp_mask & RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS) == 0 ||
      group->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED || address.family == AF_UNSPEC)
    return EINVAL;
  std::unique_lock lock{id.library->mutex};
  Membership& membership = id.memberships.emplace_back(
      Membership{address, context, group->join_flags == RDMA_MC_JOIN_FLAG_FULLMEMBER});
  const int code = id.library->manager->join(id.inner, group, &membership);
  if (code != 0) id.memberships.pop_back();
  lock.unlock();
  return complete(id, code);
}

inline int leave(Id& id, sockaddr* group) {
  const detail::IpAddress address = detail::IpAddress::of(group);
  if (address.family == AF_UNSPEC) return EINVAL;
  const Library::Lock lock{id.library->mutex};
  const auto found = std::ranges::find_if(
      id.memberships, [&](const Membership& one) { return one.group.same_as(address); });
  if (found == id.memberships.end()) return EADDRNOTAVAIL;
  if (found->attached && id.qp != nullptr)
    ibv_detach_mcast(id.qp, &found->attached->grh.dgid, found->attached->dlid);
  id.memberships.erase(found);
  return id.library->manager->leave(id.inner, group);
}

}  // namespace verbsim::c_api::cm
