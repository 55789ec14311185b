// Code that can neither go on nor be unwound: it has called std::terminate, or spins on memory.
#include <dlfcn.h>
#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <ucontext.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <stdexcept>
#include <string>
#include <verbsim/core/detail/call_site.hpp>
#include <verbsim/fabric/stalled.hpp>

#include "threads/runtime.hpp"

namespace verbsim::threads {
namespace {

constinit std::atomic<std::terminate_handler> programs_handler = nullptr;

std::string reason_for_terminating() {
  try {
    if (const auto failure = std::current_exception()) std::rethrow_exception(failure);
  } catch (const std::exception& failure) {
    return fmt::format(", on this exception: {}", failure.what());
  } catch (...) {
    return ", on an exception";
  }
  if (std::uncaught_exceptions() != 0)
    return ", as an exception was leaving it. A std::thread that has not been joined causes that";
  return ". One cause of that is a std::thread that is destroyed without having been joined";
}

[[noreturn]] void on_terminate() {
  Runtime* runtime = Runtime::current();
  if (runtime != nullptr && runtime->running().code != nullptr) {
    // A cancelled actor comes here when its unwinding meets a std::thread, or noexcept.
    runtime->crash(runtime->running().cancelled
                       ? nullptr
                       : std::make_exception_ptr(std::runtime_error{
                             fmt::format("{} called std::terminate{}", runtime->running().name,
                                         reason_for_terminating())}));
  }
  programs_handler.load()();
  std::abort();
}

const void* interrupted_at(const void* context) {
  const mcontext_t& machine = static_cast<const ucontext_t*>(context)->uc_mcontext;
#ifdef __x86_64__
  return reinterpret_cast<const void*>(machine.gregs[REG_RIP]);  // NOLINT(*-int-to-ptr)
#else
  return reinterpret_cast<const void*>(machine.pc);  // NOLINT(*-int-to-ptr)
#endif
}

bool is_in_c_library(const void* address) {
  Dl_info place{};
  Dl_info library{};
  return dladdr(address, &place) != 0 && dladdr(gnu_get_libc_version(), &library) != 0 &&
         place.dli_fbase == library.dli_fbase;
}

/// It allocates, so it acts only outside the C library, whose locks the code may hold there.
void on_tick(int /*signal*/, siginfo_t* /*info*/, void* context) {
  Runtime* runtime = Runtime::current();
  const void* address = interrupted_at(context);
  if (runtime == nullptr || !runtime->has_spun_too_long() || is_in_c_library(address)) return;
  const auto text = [&] {
    return fmt::format(
        "{} has made no call for {} of CPU time, at {}. If it spins on memory, nobody can change "
        "that memory, since threads run one at a time: call std::this_thread::yield() or "
        "sched_yield() in the loop. If it only computes, raise VERBSIM_SPIN_LIMIT",
        runtime->running().name, detail::duration_text(runtime->spin_limit()),
        detail::site_text(address));
  };
  if (runtime->running().code != nullptr) {
    const std::exception_ptr failure = std::make_exception_ptr(Stalled{text()});
    runtime->crash(failure);
  }
  std::fputs(("verbsim: " + text() + ".\n").c_str(), stderr);
  std::abort();
}

}  // namespace

void watch_for_crashes() {
  const std::terminate_handler before = std::set_terminate(on_terminate);
  if (before != on_terminate) programs_handler = before;
  struct sigaction action{};
  action.sa_sigaction = on_tick;
  // The handler may never return, and must not leave its signal blocked.
  action.sa_flags = SA_SIGINFO | SA_RESTART | SA_NODEFER;
  sigaction(SpinTimer::signal_number, &action, nullptr);
}

}  // namespace verbsim::threads
