#pragma once

#include <cxxabi.h>

#include <cerrno>
#include <cstddef>
#include <functional>
#include <utility>
#include <verbsim/core/detail/call_site.hpp>
#include <verbsim/core/detail/own_pages.hpp>
#include <verbsim/fabric/detail/continuation.hpp>
#include <verbsim/fabric/detail/resumable.hpp>
#include <verbsim/fabric/detail/stack.hpp>

// Weak, so that they are null unless their sanitizer is in the program.
// NOLINTBEGIN(*-reserved-identifier, *-identifier-naming, cert-dcl*)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
[[gnu::weak]] void* __tsan_get_current_fiber();
[[gnu::weak]] void* __tsan_create_fiber(unsigned);
[[gnu::weak]] void __tsan_destroy_fiber(void*);
[[gnu::weak]] void __tsan_switch_to_fiber(void*, unsigned);
}
// NOLINTEND(*-reserved-identifier, *-identifier-naming, cert-dcl*)

namespace verbsim::detail {

/// A function on a stack of its own.
class Fiber final : public Resumable {
 public:
  /// `body` must not throw.
  explicit Fiber(std::function<void()> body) : body_(std::move(body)) {
    inside_.prepare(stack_.bytes(), &Fiber::start);
  }
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber() override {
    if (own_thread_ != nullptr) __tsan_destroy_fiber(own_thread_);
    // Frames that never returned would leave their red zones to the memory's next owner.
    const auto in_use = stack_.bytes().last(finished_ ? FiberStack::guard_size : FiberStack::size);
    if (__asan_unpoison_memory_region != nullptr)
      __asan_unpoison_memory_region(in_use.data(), in_use.size());
  }

  [[nodiscard]] bool finished() const override { return finished_; }

  void resume() override {
    resuming = this;
    swap_thread_state();
    void* fake_stack = nullptr;
    leave(&fake_stack, stack_.bytes().data(), FiberStack::size);
    if (own_thread_ != nullptr) {
      outside_thread_ = __tsan_get_current_fiber();
      __tsan_switch_to_fiber(own_thread_, 0);
    }
    outside_.switch_to(inside_);
    arrive(fake_stack, nullptr, nullptr);
    swap_thread_state();
  }

  void suspend() override {
    void* fake_stack = nullptr;
    leave(finished_ ? nullptr : &fake_stack, outside_stack_, outside_size_);
    if (own_thread_ != nullptr) __tsan_switch_to_fiber(outside_thread_, 0);
    inside_.switch_to(outside_);
    arrive(fake_stack, &outside_stack_, &outside_size_);
  }

 private:
  /// The Itanium ABI's per-thread record of exceptions in flight.
  struct ExceptionState {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static void start() {
    Fiber& self = *resuming;
    arrive(nullptr, &self.outside_stack_, &self.outside_size_);
    self.body_();
    self.finished_ = true;
    self.suspend();
  }

  /// Fibers may wait inside catch blocks, and inside verbs calls, so each needs its own of these.
  void swap_thread_state() {
    std::swap(exceptions_, *reinterpret_cast<ExceptionState*>(abi::__cxa_get_globals()));
    std::swap(errno_, errno);
    CallSite::swap_with(call_site_);
    OwnPages::swap_with(own_pages_);
  }

  static void leave(void** fake_stack, const void* to, std::size_t size) {
    if (__sanitizer_start_switch_fiber != nullptr)
      __sanitizer_start_switch_fiber(fake_stack, to, size);
  }
  static void arrive(void* fake_stack, const void** from, std::size_t* size) {
    if (__sanitizer_finish_switch_fiber != nullptr)
      __sanitizer_finish_switch_fiber(fake_stack, from, size);
  }

  // `start` can be given no argument.
  static inline thread_local Fiber* resuming = nullptr;

  std::function<void()> body_;
  FiberStack stack_;
  Continuation inside_;
  Continuation outside_;
  const void* outside_stack_ = nullptr;
  std::size_t outside_size_ = 0;
  // As ThreadSanitizer sees them.
  void* own_thread_ = __tsan_create_fiber != nullptr ? __tsan_create_fiber(0) : nullptr;
  void* outside_thread_ = nullptr;
  ExceptionState exceptions_;
  int errno_ = 0;
  const void* call_site_ = nullptr;
  bool own_pages_ = false;
  bool finished_ = false;
};

}  // namespace verbsim::detail
