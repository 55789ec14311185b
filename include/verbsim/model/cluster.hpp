#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <verbsim/model/adapter.hpp>
#include <verbsim/model/links.hpp>

namespace verbsim::detail::model {

/// What the processes of one host share.
struct HostState {
  std::map<int, Adapter> adapters;
  /// How many objects exist, by the call that made them.
  std::map<std::string_view, std::uint64_t> object_counts;
};

/// A host or an adapter comes into being when it is first named.
class Cluster {
 public:
  HostState& host(Host host) { return hosts_[host]; }
  Adapter& adapter(Host host, int index) { return hosts_[host].adapters[index]; }

  int new_process_id() { return processes_++; }

  /// The port reports it, and its link carries nothing.
  void take_port_down(Host host, int index, std::uint8_t port, const Period& period) {
    Adapter& owner = adapter(host, index);
    owner.take_down(port, period);
    links.take_down({period, host, static_cast<std::uint8_t>(owner.first_port_index + port - 1)});
  }

  /// Ends every change that has this cause.
  void end(Cause cause) {
    links.end(cause);
    for (auto& [id, state] : hosts_) {
      for (auto& [index, one] : state.adapters) one.end(cause);
    }
  }

  Links links;
  /// Whether some QP may be connected by an address that is gone.
  bool has_stale_paths = false;
  /// Whether some request on a real device may have had a bad key.
  bool has_doubtful_keys = false;

 private:
  std::map<Host, HostState> hosts_;
  int processes_ = 0;
};

}  // namespace verbsim::detail::model
