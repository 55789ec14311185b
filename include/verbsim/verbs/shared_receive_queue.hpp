#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <concepts>
#include <cstdint>
#include <span>
#include <verbsim/verbs/detail/context.hpp>
#include <verbsim/verbs/detail/posting.hpp>
#include <verbsim/verbs/protection_domain.hpp>
#include <verbsim/verbs/requests.hpp>

namespace verbsim {

class SharedReceiveQueue : public detail::Handle<ibv_srq> {
 public:
  SharedReceiveQueue(const ProtectionDomain& pd, std::uint32_t depth, std::uint32_t sges = 1)
      : Handle(pd) {
    ibv_srq_init_attr init{.srq_context = nullptr, .attr = {depth, sges, 0}};
    ibv_srq* srq = backend().create_srq(pd.native(), &init);
    if (srq == nullptr) throw context().failed("ibv_create_srq", errno).srq({depth, sges, 0});
    own(srq, &Backend::destroy_srq, share(&pd));
    depth_ = init.attr.max_wr;
  }

  /// At least what was asked for.
  [[nodiscard]] std::uint32_t depth() const { return depth_; }

  template <std::same_as<Receive>... More>
  Posted post(const Receive& first, const More&... more) const {
    return detail::post_each(native(), first, more...);
  }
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
