// `cm-failure` for C programs.
#pragma once

#include <rdma/rdma_cma.h>
#include <chrono>
#include <mutex>
#include <optional>
#include <string_view>
#include <thread>
#include <unordered_map>
#include <verbsim/core/detail/call_hooks.hpp>
#include "c_api/routing.hpp"

namespace verbsim::c_api::cm {

inline std::optional<detail::CmFailure> failure_of(std::string_view call, int timeout_ms) {
  detail::CallHooks* points = call_hooks();
  if (points == nullptr) return std::nullopt;
  return points->cm_failure(call, std::chrono::milliseconds{timeout_ms});
}

/// The kernel's channels take no events of ours. So the real call is made, and its event rewritten.
class DoomedIds {
 public:
  static DoomedIds& instance() {
    // Never destroyed: programs make these calls from exit handlers.
    static auto* const shared = new DoomedIds;
    return *shared;
  }

  void doom(const rdma_cm_id* id, const detail::CmFailure& failure) {
    const std::scoped_lock lock{mutex_};
    failures_[id] = failure;
  }

  std::optional<detail::CmFailure> release(const rdma_cm_id* id) {
    const std::scoped_lock lock{mutex_};
    const auto entry = failures_.extract(id);
    return entry.empty() ? std::nullopt : std::optional{entry.mapped()};
  }

  void rewrite(rdma_cm_event& event) {
    const auto failure = release(event.id);
    if (!failure) return;
    std::this_thread::sleep_for(failure->delay);
    event.event = static_cast<rdma_cm_event_type>(failure->event);
    event.status = failure->status;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<const rdma_cm_id*, detail::CmFailure> failures_;
};

}  // namespace verbsim::c_api::cm
