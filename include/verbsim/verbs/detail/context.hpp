#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <memory>
#include <utility>
#include <verbsim/core/backend.hpp>
#include <verbsim/verbs/detail/failure.hpp>
#include <verbsim/verbs/port.hpp>

namespace verbsim::detail {

class Connecting;

/// An open device, shared by everything made from it.
struct Context {
  std::shared_ptr<Backend> backend;
  std::shared_ptr<ibv_context> native;
  ibv_device_attr limits{};
  Port port{};
  DeviceOptions options{};  // Those that would open it again.

  [[nodiscard]] FailureReport failed(const char* call, int code) const {
    return {*backend, native.get(), call, code};
  }
};

/// One type for every sort of object, as each type of deleter adds to the time to compile.
struct Disposal {
  std::shared_ptr<const Context> context;
  void (*destroy)(Backend&, void*) = nullptr;
  std::array<std::shared_ptr<void>, 4> parents{};

  void operator()(void* object) const { destroy(*context->backend, object); }
};

/// A verbs object that keeps the objects it depends on alive, so no order of destruction is wrong.
template <class Native>
class Handle {
 public:
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;

  /// For the inline calls of verbs.h and for Backend's methods, but no other libibverbs function.
  [[nodiscard]] Native* native() const noexcept { return static_cast<Native*>(native_.get()); }

 protected:
  Handle() = default;
  ~Handle() = default;

  template <class Parent>
  explicit Handle(const Handle<Parent>& parent) : context_(parent.context_) {}
  explicit Handle(std::shared_ptr<const Context> context) : context_(std::move(context)) {}

  template <auto Destroy, class... Parents>
  void own(Native* object, Parents... parents) {
    const auto destroy = [](Backend& backend, void* old) {
      (backend.*Destroy)(static_cast<Native*>(old));
    };
    native_.reset(static_cast<void*>(object), Disposal{context_, destroy, {std::move(parents)...}});
  }

  template <class Parent>
  static std::shared_ptr<void> share(const Handle<Parent>* parent) {
    return parent != nullptr ? parent->native_ : nullptr;
  }

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] Backend& backend() const { return *context_->backend; }

 private:
  template <class>
  friend class Handle;
  friend class Connecting;

  std::shared_ptr<const Context> context_;
  std::shared_ptr<void> native_;
};

}  // namespace verbsim::detail
