#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <concepts>
#include <cstdint>
#include <span>
#include <verbsim/verbs/completion_queue.hpp>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/detail/posting.hpp>
#include <verbsim/verbs/protection_domain.hpp>
#include <verbsim/verbs/requests.hpp>
#include <verbsim/verbs/xrc_domain.hpp>

namespace verbsim {

/// Receives for any number of QPs, which name it in QpOptions::srq. Any threads may use it at once.
class SharedReceiveQueue : public detail::Handle<ibv_srq> {
 public:
  /// For `depth` receives of up to `sges` slices each. Throws Error.
  SharedReceiveQueue(const ProtectionDomain& pd, std::uint32_t depth, std::uint32_t sges = 1)
      : Handle(pd) {
    ibv_srq_init_attr init{.srq_context = nullptr, .attr = {depth, sges, 0}};
    ibv_srq* srq = backend().create_srq(pd.native(), &init);
    if (srq == nullptr) throw context().failed("ibv_create_srq", errno).srq({depth, sges, 0});
    own<&Backend::destroy_srq>(srq, share(&pd));
    depth_ = init.attr.max_wr;
  }

  /// For XRC, whose receives complete on the SRQ's own CQ.
  SharedReceiveQueue(const ProtectionDomain& pd, const XrcDomain& domain, const CompletionQueue& cq,
                     std::uint32_t depth, std::uint32_t sges = 1)
      : Handle(pd) {
    constexpr unsigned fields = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ;
    ibv_srq_init_attr_ex init{nullptr,     {depth, sges, 0}, fields,      IBV_SRQT_XRC,
                              pd.native(), domain.native(),  cq.native(), {}};
    ibv_srq* srq = backend().create_srq_ex(pd.native()->context, &init);
    if (srq == nullptr) throw context().failed("ibv_create_srq_ex", errno).srq({depth, sges, 0});
    own<&Backend::destroy_srq>(srq, share(&pd), share(&domain), share(&cq));
    depth_ = init.attr.max_wr;
  }

  /// What senders name in ViaSrq. Only an SRQ for XRC has one.
  [[nodiscard]] std::uint32_t number() const {
    std::uint32_t found = 0;
    if (const int code = backend().get_srq_num(native(), &found))
      throw context().failed("ibv_get_srq_num", code).plain();
    return found;
  }

  /// At least what was asked for.
  [[nodiscard]] std::uint32_t depth() const { return depth_; }

  /// Posts receives as one batch. It neither throws nor allocates.
  template <std::same_as<Receive>... More>
  Posted post(const Receive& first, const More&... more) const {
    return detail::post_each(native(), first, more...);
  }
  /// The same, for a batch whose size is known only at run time.
  Posted post(std::span<const Receive> batch) const { return detail::post_all(native(), batch); }

  /// Asks for one SRQ_LIMIT_REACHED event when fewer than `limit` receives are left.
  void arm(std::uint32_t limit) const {
    ibv_srq_attr attr{0, 0, limit};
    if (const int code = backend().modify_srq(native(), &attr, IBV_SRQ_LIMIT)) {
      throw context()
          .failed("ibv_modify_srq", code)
          .plain(fmt::format("a limit of {} for {} entries", limit, depth_));
    }
  }

 private:
  std::uint32_t depth_ = 0;
};

}  // namespace verbsim
