#pragma once

#include <verbsim/inject/cause/stale_key.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::local_protection> final : public StaleKey {
 public:
  using StaleKey::StaleKey;

  void edit_send(const Caller& /*caller*/, const ibv_qp& /*qp*/,
                 Request<ibv_send_wr>& request) override {
    if ((request.wr.send_flags & IBV_SEND_INLINE) != 0 || !picks(request)) return;
    for (ibv_sge& sge : request.own_sges()) make_stale(sge.lkey);
  }
};

}  // namespace verbsim::detail
