#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <set>
#include <unordered_map>
#include <verbsim/inject/emulate/emulation.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

namespace verbsim::detail {

/// Gives a real device's error completions the status and vendor code of the emulated profile.
///
/// Soft-RoCE has one pair of statuses for short receives and for bad keys. So keys are watched,
/// and once any is in doubt those statuses are left as the device gave them, but for a bad send's
/// own.
class StatusTranslator {
 public:
  StatusTranslator(bool& keys_in_doubt, Profiles profiles)
      : keys_in_doubt_(keys_in_doubt), profiles_(profiles) {}

  void registered(const ibv_mr* mr, unsigned access) { regions_[mr->lkey] = {mr, access}; }

  [[nodiscard]] unsigned access_of(std::uint32_t key) const {
    const auto found = regions_.find(key);
    return found != regions_.end() ? found->second.access : 0;
  }
  void deregistered(std::uint32_t key, bool qps_running) {
    const auto entry = regions_.extract(key);
    if (!entry.empty() && entry.mapped().used && qps_running) keys_in_doubt_ = true;
  }

  void posted(const ibv_pd* pd, const ibv_recv_wr& wr) {
    doubt_keys(pd, wr, IBV_ACCESS_LOCAL_WRITE);
  }
  void posted(const ibv_qp& qp, const ibv_send_wr& wr) {
    if (doubt_keys(qp.pd, wr, 0)) bad_senders_.insert(qp.qp_num);
  }

  void translate(ibv_wc& wc) {
    const Profile* emulated = profiles_.emulated;
    if (emulated == nullptr) return;
    const Profile* actual = profiles_.actual;
    if (bad_senders_.erase(wc.qp_num) != 0 && wc.status == actual->bad_send_key) {
      wc.status = emulated->bad_send_key;
    } else if (actual != nullptr && !(ambiguous() && keys_in_doubt_)) {
      if (wc.status == actual->short_receive_responder) {
        wc.status = emulated->short_receive_responder;
      } else if (wc.status == actual->short_receive_requester) {
        wc.status = emulated->short_receive_requester;
      }
    }
    wc.vendor_err = vendor_code(*emulated, wc.status, false);
  }

 private:
  struct Known {
    const ibv_mr* mr = nullptr;
    unsigned access = 0;
    bool used = false;
  };

  [[nodiscard]] bool ambiguous() const {
    const Profile* actual = profiles_.actual;
    return profiles_.emulated != nullptr && actual != nullptr &&
           actual->short_receive_responder.value == actual->bad_receive_key.value;
  }

  /// Returns whether any is bad.
  template <class Wr>
  bool doubt_keys(const ibv_pd* pd, const Wr& wr, unsigned access) {
    bool bad = false;
    for (int i = 0; ambiguous() && i < wr.num_sge; ++i) bad |= !use(pd, wr.sg_list[i], access);
    keys_in_doubt_ |= bad;
    return bad;
  }

  bool use(const ibv_pd* pd, const ibv_sge& sge, unsigned access) {
    const auto found = regions_.find(sge.lkey);
    if (found == regions_.end()) return false;
    Known& region = found->second;
    region.used = true;
    const std::uint64_t offset = sge.addr - reinterpret_cast<std::uintptr_t>(region.mr->addr);
    return region.mr->pd == pd && (region.access & access) == access &&
           offset <= region.mr->length && sge.length <= region.mr->length - offset;
  }

  bool& keys_in_doubt_;
  Profiles profiles_;
  std::unordered_map<std::uint32_t, Known> regions_;
  std::set<std::uint32_t> bad_senders_;
};

}  // namespace verbsim::detail
