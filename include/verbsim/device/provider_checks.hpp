#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <verbsim/device/objects.hpp>
#include <verbsim/profile/detail/admission.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

// What only some providers refuse as a request is posted.
namespace verbsim::detail::sim {

inline Refusal check_for_rdmavt(const Profile& profile, const Qp& qp, const SendWqe& request) {
  if (request.is_rd_atomic() && qp.attr.max_rd_atomic == 0)
    return {EINVAL, "the QP's max_rd_atomic is 0"};
  const auto sges = request.sges.view();
  if (request.is_atomic() && (sges.empty() || sges[0].length < 8 || sges[0].addr % 8 != 0))
    return {EINVAL, "an atomic's first SGE needs 8 bytes at a multiple of 8"};
  if (!qp.traits().datagram)
    return over_limit(profile, "bytes in a message", request.length(), profile.max_message);
  if (!same_domain(request.wr.wr.ud.ah->pd, qp.pd))
    return {EINVAL, "the address handle is in another protection domain"};
  return over_limit(profile, "bytes in a datagram", request.length(), profile.active_mtu);
}

inline Refusal check_for_efa(const Profile& profile, const Qp& qp, const SendWqe& request) {
  const ibv_send_wr& wr = request.wr;
  if (qp.state == IBV_QPS_ERR && refuses_posts_in_error(profile))
    return {EINVAL, "the QP is in ERR"};
  if (!qp.signals_all && (wr.send_flags & IBV_SEND_SIGNALED) == 0)
    return {EINVAL, "on EFA every request must be signalled"};
  if ((wr.send_flags & ~(IBV_SEND_SIGNALED | IBV_SEND_INLINE | send_is_extended)) != 0)
    return {EINVAL, "EFA takes no send flag but SIGNALED and INLINE"};
  if (wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM) return {};
  if ((wr.send_flags & IBV_SEND_INLINE) != 0) return {EINVAL, "on EFA only a send can be inline"};
  return over_limit(profile, "SGEs in a read or write", request.sges.view().size(),
                    profile.max_sge_rd);
}

inline Refusal check_for_provider(const Profile& profile, const Qp& qp, const SendWqe& request) {
  const ibv_send_wr& wr = request.wr;
  if (profile.layout == QueueLayout::rdmavt) return check_for_rdmavt(profile, qp, request);
  if (profile.layout == QueueLayout::efa) return check_for_efa(profile, qp, request);
  if (is_irdma(profile.layout) && wr.opcode == IBV_WR_RDMA_READ)
    return over_limit(profile, "SGEs in a read", request.sges.view().size(), profile.max_sge_rd);
  if (profile.layout == QueueLayout::mlx5 && wr.opcode == IBV_WR_BIND_MW &&
      wr.bind_mw.bind_info.length > 2 * GiB)
    return {EOPNOTSUPP, "a window may be at most 2 GiB"};
  return {};
}

/// The errno for a receive with too many SGEs, or for a full queue. mlx4's SRQ returns -1.
constexpr int receive_errno(const Profile& profile, bool shared, int usual) {
  if (profile.layout != QueueLayout::mlx4) return usual;
  return shared ? -1 : ENOMEM;
}

}  // namespace verbsim::detail::sim
