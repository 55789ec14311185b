#pragma once

#include <verbsim/inject/cause/stale_key.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::remote_access> final : public StaleKey {
 public:
  using StaleKey::StaleKey;

  void edit_send(const Caller& /*caller*/, const ibv_qp& /*qp*/,
                 Request<ibv_send_wr>& request) override {
    ibv_send_wr& wr = request.wr;
    const Opcode opcode = opcode_of(wr.opcode);
    if (opcode != Opcode::send && picks(request))
      make_stale(opcode == Opcode::atomic ? wr.wr.atomic.rkey : wr.wr.rdma.rkey);
  }
};

}  // namespace verbsim::detail
