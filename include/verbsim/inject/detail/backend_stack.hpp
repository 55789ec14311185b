#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <verbsim/check/detail/checking_backend.hpp>
#include <verbsim/inject/detail/injecting_backend.hpp>
#include <verbsim/inject/emulate/emulating_backend.hpp>

namespace verbsim::detail {

struct StackOptions {
  /// A simulated adapter that reads the injector's model. Null means that the device is emulated.
  model::Device* simulated = nullptr;
  /// Empty leaves the checker out.
  std::function<void(MisuseReport)> on_misuse{};
  /// RLIMIT_MEMLOCK, where there is no kernel driver to enforce it.
  std::function<std::uint64_t()> memlock_limit{};

  /// Stops the process's code, for `kill` and `host-down`.
  std::function<void()> on_end{};

  // For an emulation.
  Host host{};
  std::optional<Profile> profile{};
  std::function<void()> on_request{};
};

struct BackendStack {
  std::shared_ptr<Backend> top;
  std::shared_ptr<CheckingBackend> checker;
};

/// One process's backends, from the top: the injector, the emulation if the device needs one, the
/// checker and the device. The checker is lowest, so that rules armed later cannot displace it.
inline BackendStack build_stack(const std::shared_ptr<Injection>& injection,
                                std::shared_ptr<Backend> device, StackOptions options) {
  const std::scoped_lock lock{injection->mutex};
  BackendStack stack{std::move(device), nullptr};
  if (options.on_misuse) {
    stack.top = stack.checker = std::make_shared<CheckingBackend>(
        stack.top, std::shared_ptr<ThreadGuard>{injection, &injection->mutex},
        std::move(options.on_misuse));
  }
  model::Device* modelled = options.simulated;
  if (modelled == nullptr) {
    auto emulation = std::make_shared<EmulatingBackend>(
        injection, stack.top, options.host, options.profile, std::move(options.on_request));
    modelled = emulation.get();
    stack.top = std::move(emulation);
  }
  modelled->process().on_end = std::move(options.on_end);
  stack.top = std::make_shared<InjectingBackend>(injection, stack.top, *modelled,
                                                 std::move(options.memlock_limit));
  return stack;
}

}  // namespace verbsim::detail
