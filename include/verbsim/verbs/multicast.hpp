#pragma once

#include <bit>
#include <memory>
#include <verbsim/verbs/queue_pair.hpp>

namespace verbsim {

/// Keeps a UD QP attached to a group, and alive. To send there, make an AddressHandle for the
/// group.
class [[nodiscard]] GroupMembership : private detail::Handle<void> {
 public:
  /// Attaches the QP. Throws Error.
  GroupMembership(const QueuePair<Ud>& qp, const MulticastGroup& group) : Handle(qp) {
    const auto gid = std::bit_cast<ibv_gid>(group.gid);
    if (const int code = backend().attach_mcast(qp.native(), &gid, group.lid))
      throw context().failed("ibv_attach_mcast", code).plain();
    attached_.reset(qp.native(), [&process = backend(), kept = share(&qp), gid, lid = group.lid](
                                     ibv_qp* member) { process.detach_mcast(member, &gid, lid); });
  }

 private:
  std::shared_ptr<void> attached_;
};

}  // namespace verbsim
