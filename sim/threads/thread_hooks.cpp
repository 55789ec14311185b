// Starting, ending and pausing threads.
#include <pthread.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "linked/waiting.hpp"
#include "threads/real.hpp"
#include "threads/runtime.hpp"

using namespace verbsim;
using threads::Runtime;

namespace {

/// A thread that blocks every signal must still be caught when it spins.
int change_mask(int (*real)(int, const sigset_t*, sigset_t*), int how, const sigset_t* signals,
                sigset_t* before) {
  if (Runtime::current() == nullptr || signals == nullptr || how == SIG_UNBLOCK)
    return real(how, signals, before);
  sigset_t others = *signals;
  sigdelset(&others, threads::SpinTimer::signal_number);
  return real(how, &others, before);
}

}  // namespace

VERBSIM_INTERPOSE(int, pthread_sigmask, int how, const sigset_t* signals, sigset_t* before) {
  return change_mask(VERBSIM_REAL(pthread_sigmask), how, signals, before);
}

VERBSIM_INTERPOSE(int, sigprocmask, int how, const sigset_t* signals, sigset_t* before) {
  return change_mask(VERBSIM_REAL(sigprocmask), how, signals, before);
}

VERBSIM_INTERPOSE(int, pthread_create, pthread_t* id, const pthread_attr_t* attr,
                  void* (*routine)(void*), void* argument) {
  const auto create = VERBSIM_REAL(pthread_create);
  Runtime* runtime = Runtime::current();
  return runtime != nullptr ? runtime->start_thread(create, id, attr, routine, argument)
                            : create(id, attr, routine, argument);
}

VERBSIM_INTERPOSE(int, pthread_join, pthread_t id, void** result) {
  Runtime* runtime = Runtime::current();
  const auto code = runtime != nullptr ? runtime->await_end(id, forever) : std::nullopt;
  return code ? *code : detail::call_library(VERBSIM_REAL(pthread_join), id, result);
}

VERBSIM_INTERPOSE(int, pthread_timedjoin_np, pthread_t id, void** result, const timespec* until) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return VERBSIM_REAL(pthread_timedjoin_np)(id, result, until);
  const auto code = runtime->await_end(id, runtime->deadline_of(CLOCK_REALTIME, until));
  return code ? *code : detail::call_library(VERBSIM_REAL(pthread_join), id, result);
}

VERBSIM_INTERPOSE(int, pthread_tryjoin_np, pthread_t id, void** result) {
  if (Runtime::current() == nullptr) return VERBSIM_REAL(pthread_tryjoin_np)(id, result);
  const timespec long_ago{};
  const int code = own_pthread_timedjoin_np(id, result, &long_ago);
  return code == ETIMEDOUT ? EBUSY : code;
}

VERBSIM_INTERPOSE(int, pthread_detach, pthread_t id) {
  if (Runtime* runtime = Runtime::current()) runtime->note_detached(id);
  return VERBSIM_REAL(pthread_detach)(id);
}

VERBSIM_INTERPOSE(int, pthread_cancel, pthread_t id) {
  if (Runtime* runtime = Runtime::current()) runtime->interrupt(id);
  return detail::call_library(VERBSIM_REAL(pthread_cancel), id);
}

VERBSIM_INTERPOSE(int, sched_yield, void) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return VERBSIM_REAL(sched_yield)();
  runtime->yield();
  return 0;
}

VERBSIM_INTERPOSE(int, clock_nanosleep, clockid_t clock, int flags, const timespec* time,
                  timespec* left) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return VERBSIM_REAL(clock_nanosleep)(clock, flags, time, left);
  const Duration end = (flags & TIMER_ABSTIME) != 0
                           ? runtime->deadline_of(clock, time)
                           : detail::later_by(runtime->scheduler().now(), detail::span_of(*time));
  linked::pass_time(std::max(end - runtime->scheduler().now(), Duration{}));
  return 0;
}
