#pragma once

#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/identity.hpp>

namespace verbsim::preload {

/// A host's adapters as they start, for the views that only query them.
class IdleAdapters {
 public:
  IdleAdapters(const Profile& profile, int host, int count)
      : state_{.profile = profile, .host = host, .cluster = &cluster_} {
    for (int index = 0; index < count; ++index)
      detail::sim::describe_ports(profile, index, state_.model_of(index));
  }
  IdleAdapters(const IdleAdapters&) = delete;
  IdleAdapters& operator=(const IdleAdapters&) = delete;
  ~IdleAdapters() = default;

  [[nodiscard]] const detail::sim::AdapterState& state() const { return state_; }

 private:
  detail::model::Cluster cluster_;
  detail::sim::AdapterState state_;
};

}  // namespace verbsim::preload
