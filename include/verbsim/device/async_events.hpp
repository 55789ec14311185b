#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <vector>
#include <verbsim/device/completions.hpp>
#include <verbsim/model/adapter.hpp>

// What befalls several QPs at once: a port's events, the adapter's failure and a CQ's overrun.
namespace verbsim::detail::sim {

/// In order of number, so that a seed gives the same trace in every run.
template <class Predicate>
std::vector<Qp*> qps_where(const AdapterState& adapter, Predicate wanted) {
  std::vector<Qp*> found;
  for (const auto& [number, qp] : adapter.qps) {
    if (qp->attr.qp_state != IBV_QPS_RESET && wanted(*qp)) found.push_back(qp.get());
  }
  std::ranges::sort(found, {}, &Qp::qp_num);
  return found;
}

inline void raise_adapter_event(AdapterState& adapter, ibv_context* context,
                                const model::AdapterEvent& event) {
  if (!event.ends_process()) raise(adapter, context, event.native(), 0, {});
  context_of(context).failed |= event.type == IBV_EVENT_DEVICE_FATAL;
  if (event.type != IBV_EVENT_DEVICE_FATAL && !event.lost_gid) return;
  const auto is_its_own = [context](const Qp& qp) {
    return qp.context == context || std::ranges::count(qp.handles(), context, &Qp::context) != 0;
  };
  for (Qp* qp : qps_where(adapter, is_its_own)) {
    if (event.type == IBV_EVENT_DEVICE_FATAL) {
      enter_error(adapter, *qp);
    } else if (view_of(*qp).loses_gid_by(event)) {
      qp->lost_gid = adapter.cluster->has_stale_paths = true;
    }
  }
}

[[gnu::noinline]] inline void fail_users_of_overrun_cq(AdapterState& adapter) {
  const Cq* cq = adapter.overruns.back();
  adapter.overruns.pop_back();
  const auto uses_it = [cq](const Qp& qp) {
    return qp.attr.qp_state != IBV_QPS_ERR && (qp.send_cq == cq || qp.recv_cq == cq);
  };
  for (Qp* qp : qps_where(adapter, uses_it)) {
    raise(adapter, *qp, IBV_EVENT_QP_FATAL, "its CQ overran");
    enter_error(adapter, *qp);
  }
}

/// As `model::Device::overrun`. The entries behind the lost one came after it, so they go too.
inline bool overrun_at(AdapterState& adapter, Cq& cq, const ibv_wc& lost) {
  overflow(adapter, cq, lost.qp_num);
  for (ibv_wc later{}; cq.overrun && poll(cq, 1, &later) != 0;) {
  }
  Qp* qp = adapter.find_qp(lost.qp_num);
  if (model::is_good_receive(lost) && qp != nullptr && lost_receive_fails_its_qp(adapter.profile))
    enter_error(adapter, *qp);
  return !cq.overrun;
}

}  // namespace verbsim::detail::sim
