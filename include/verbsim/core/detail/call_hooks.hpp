#pragma once

#include <infiniband/verbs.h>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <verbsim/core/units.hpp>

namespace verbsim::detail {

/// An rdma_cm event that answers a call in place of the awaited one.
struct CmFailure {
  std::uint8_t event = 0;  // An index into `cm_event_names`.
  int status = 0;
  Duration delay{};
};

/// What an injector offers to the calls that do not pass through Backend, which are mostly
/// rdma_cm's.
class CallHooks {
 public:
  /// 0, or the errno that the call must give.
  virtual int refusal(std::string_view call) = 0;
  /// `timeout` is the one that the call was given.
  virtual std::optional<CmFailure> cm_failure(std::string_view call, Duration timeout) = 0;
  /// rdma_cm finds a source GID by its address, so it follows one that an emulation has moved.
  virtual void follow_gid(ibv_ah_attr& path) = 0;
  /// Whether the context's adapter has failed or been removed since it was opened.
  virtual bool is_dead(const ibv_context* context) = 0;

 protected:
  CallHooks() = default;
  ~CallHooks() = default;
};

/// What a simulated adapter offers to an emulation that treats it as a real device.
class EventSink {
 public:
  virtual void raise_event(ibv_context* context, const ibv_async_event& event) = 0;
  /// Replaces the context's alarm. `ring` may call the backend, but must not wait.
  virtual void set_alarm(ibv_context* context, Duration when, std::function<void()> ring) = 0;

 protected:
  EventSink() = default;
  ~EventSink() = default;
};

}  // namespace verbsim::detail
