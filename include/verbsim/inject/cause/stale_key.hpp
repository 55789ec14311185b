#pragma once

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <verbsim/inject/rules/effect.hpp>

namespace verbsim::detail {

/// The base of kinds that send a request out with a stale key. The adapter does the rest.
class StaleKey : public Effect {
 public:
  using Effect::Effect;

 protected:
  /// Adapters keep a key's generation in its low byte, so the result names no other region.
  static void make_stale(std::uint32_t& key) { key ^= 0xffU; }

  bool picks(Request<ibv_send_wr>& request) const {
    const ibv_send_wr& wr = request.wr;
    // No key is checked for no bytes.
    if (std::all_of(wr.sg_list, wr.sg_list + std::max(wr.num_sge, 0),
                    [](const ibv_sge& sge) { return sge.length == 0; }))
      return false;
    ArmedRule* rule = pick(request.site);
    if (rule == nullptr) return false;
    request.on_posted.emplace_back([this, rule, site = request.site](int code) {
      // Some providers refuse a bad key at once, with EINVAL. Any other refusal spares the rule.
      if (code == 0 || code == EINVAL) {
        fire(*rule, site, false, "the request carries a stale key");
      } else {
        rule->refund(site.process);
      }
    });
    return true;
  }
};

}  // namespace verbsim::detail
