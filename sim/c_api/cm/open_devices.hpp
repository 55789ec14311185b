#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <map>
#include <vector>
#include <verbsim/core/detail/call_site.hpp>
#include "c_api/routing.hpp"

namespace verbsim::c_api::cm {

/// The context and protection domain that a process's ids share on each device.
class OpenDevices {
 public:
  struct Opened {
    ibv_context* context = nullptr;
    ibv_pd* pd = nullptr;
  };

  explicit OpenDevices(Backend& backend) : backend_(backend) {}

  /// Returns an errno value.
  int open_first() {
    if (!opened_.empty() && opened_.begin()->second.pd != nullptr) return 0;
    const std::vector<ibv_device*> devices = list();
    return !devices.empty() && open(devices.front()) != nullptr ? 0 : errno;
  }

  /// It is empty, with errno set, if one could not be opened or there is none.
  std::vector<ibv_context*> open_all() {
    std::vector<ibv_context*> contexts;
    for (ibv_device* device : list()) {
      const Opened* one = open(device);
      if (one == nullptr) return {};
      contexts.push_back(one->context);
    }
    return contexts;
  }

  /// Null sets errno.
  const Opened* open(ibv_device* device) {
    Opened& one = opened_[device];
    // The old context stays open, since ids and the program's objects may still point to it.
    detail::CallHooks* hooks = backend_.call_hooks();
    if (one.context != nullptr && hooks != nullptr && hooks->is_dead(one.context)) one = {};
    if (one.context == nullptr) {
      one.context = ibv_open_device(device);
      if (one.context == nullptr) return nullptr;
      if (const int code = ibv_query_device(one.context, &limits)) {
        ibv_close_device(std::exchange(one.context, nullptr));
        errno = code;
        return nullptr;
      }
    }
    const detail::CallSite site{&detail::CallSite::rdma_cm};
    if (one.pd == nullptr) one.pd = ibv_alloc_pd(one.context);
    return one.pd != nullptr ? &one : nullptr;
  }

  ibv_device_attr limits{};  // A host's adapters are all of one model.

 private:
  /// Empty sets errno.
  static std::vector<ibv_device*> list() {
    int count = 0;
    ibv_device** found = ibv_get_device_list(&count);
    if (found == nullptr) return {};
    std::vector<ibv_device*> devices{found, found + count};
    ibv_free_device_list(found);
    errno = ENODEV;
    return devices;
  }

  Backend& backend_;
  std::map<ibv_device*, Opened> opened_;
};

}  // namespace verbsim::c_api::cm
