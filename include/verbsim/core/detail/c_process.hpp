#pragma once

#include <cerrno>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <verbsim/core/backend.hpp>

namespace verbsim::detail {

inline constexpr const char* not_simulated = "EOPNOTSUPP, it is not simulated";
/// Ends the reason for refusing a call that libraries make only to see what the host has.
inline constexpr const char* probe_note = ", as a probe finds";

/// What stands behind one process's `ibv_*` and `rdma_*` calls, where verbsim defines them.
struct CProcess {
  std::shared_ptr<Backend> backend;
  /// The one real device that it sees; empty on the simulator.
  std::string device{};
  /// Whether `rdma_*` calls are left to librdmacm, whose own verbs calls then come here.
  bool uses_librdmacm = false;
  /// Whether a rule names a call that may come before any device is opened.
  std::function<bool()> needs_rules_early{};
  std::function<void()> before_listing{};
  /// Returns an errno value.
  std::function<int()> before_open{};
  std::function<void(std::string_view call, std::string reason)> note_refusal{};
  /// Hears that an id listens (false), and that a request has come to one (true).
  std::function<void(bool visited)> note_server{};
  /// Last, as it holds objects of the backend.
  std::shared_ptr<void> cm_library{};
};

}  // namespace verbsim::detail
