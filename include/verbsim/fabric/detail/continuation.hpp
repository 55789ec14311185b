#pragma once

#include <ucontext.h>

#include <cstddef>
#include <span>

namespace verbsim::detail {

#ifdef __x86_64__

/// Where a stack was left. swapcontext would add a system call to each switch, for the signal mask.
class Continuation {
 public:
  /// `start` must not return.
  void prepare(std::span<std::byte> stack, void (*start)()) {
    // Above it is the null return address that ends a backtrace.
    auto* slots = reinterpret_cast<void (**)()>(stack.data() + stack.size()) - 2;
    slots[0] = start;
    slots[1] = nullptr;
    top_ = static_cast<void*>(slots);
  }

  /// Saves the present place here, and goes on from `next`.
  void switch_to(const Continuation& next) {
    // Through a pointer, so that the compiler takes every caller-saved register for lost.
    static void (*const volatile call)(void**, void*) = jump;
    call(&top_, next.top_);
  }

 private:
  [[gnu::naked]] static void jump(void** /*save*/, void* /*load*/) {
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
        "lea 1f(%rip), %rax; push %rax; mov %rsp, (%rdi);"
        "mov %rsi, %rsp; pop %rax; jmp *%rax;"
        "1: pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
  }

  void* top_ = nullptr;
};

#else

/// Where a stack was left.
class Continuation {
 public:
  /// `start` must not return.
  void prepare(std::span<std::byte> stack, void (*start)()) {
    getcontext(&context_);
    context_.uc_stack = {stack.data(), 0, stack.size()};
    makecontext(&context_, start, 0);
    // ASan would otherwise wipe the whole stack's shadow at every switch.
    context_.uc_stack = {};
  }

  /// Saves the present place here, and goes on from `next`.
  void switch_to(const Continuation& next) { swapcontext(&context_, &next.context_); }

 private:
  ucontext_t context_{};
};

#endif

}  // namespace verbsim::detail
