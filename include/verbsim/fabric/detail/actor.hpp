#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <verbsim/core/units.hpp>
#include <verbsim/fabric/detail/resumable.hpp>

namespace verbsim::detail {

/// What the scheduler gives turns to: an actor, one of its threads, or the code outside.
struct Actor {
  std::string name;
  std::unique_ptr<Resumable> code{};  // Null for the code outside.
  Actor* leader = nullptr;            // For a thread, the actor whose process it is in.
  std::string_view waiting_for = "its first turn";
  Duration due = forever;
  std::uint64_t lot = 0;  // Orders actors that are due together.
  std::uint64_t serial = 0;
  int threads = 0;  // Those that it leads, and that have not ended.
  bool spinning = false;
  bool cancelled = false;
  bool abandoned = false;  // It cannot be unwound, and never runs again.

  Actor& main_thread() { return leader != nullptr ? *leader : *this; }
  [[nodiscard]] bool has_threads() const { return leader != nullptr || threads != 0; }
};

/// Unwinds an actor whose run is over. Not a std::exception, so that ordinary handlers miss it.
struct Cancelled {};

/// What the scheduler needs from verbsim::threads.
class ThreadSupport {
 public:
  /// Wakes whoever waits for a descriptor that is ready within `real_time`. False if nobody.
  virtual bool look_at_descriptors(Duration real_time) = 0;
  /// For running code that has been cancelled. A thread ends here, and an actor's threads do.
  virtual void end_threads() = 0;

 protected:
  ThreadSupport() = default;
  ~ThreadSupport() = default;
};

}  // namespace verbsim::detail
