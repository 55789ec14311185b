// Semaphores, barriers, and the futexes under C++'s futures, semaphores, latches and atomic waits.
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <ctime>

#include "threads/real.hpp"
#include "threads/runtime.hpp"

using namespace verbsim;
using threads::Runtime;

namespace {

int failure(int code) {
  errno = code;
  return -1;
}

long await_futex(Runtime& runtime, std::uint32_t* word, int operation, std::uint32_t expected,
                 const timespec* time) {
  const bool relative = (operation & FUTEX_CMD_MASK) == FUTEX_WAIT && time != nullptr;
  const Duration deadline =
      relative
          ? detail::later_by(runtime.scheduler().now(), detail::span_of(*time))
          : runtime.deadline_of(
                (operation & FUTEX_CLOCK_REALTIME) != 0 ? CLOCK_REALTIME : CLOCK_MONOTONIC, time);
  if (std::atomic_ref{*word}.load() != expected) return failure(EAGAIN);
  return runtime.wait_on(word, deadline, "a future, semaphore, latch or atomic", threads::no_way)
             ? 0
             : failure(ETIMEDOUT);
}

int await_semaphore(Runtime& runtime, sem_t* semaphore, clockid_t clock, const timespec* until) {
  runtime.preempt(threads::by_returning);
  const Duration deadline = runtime.deadline_of(clock, until);
  while (detail::call_library(sem_trywait, semaphore) != 0) {
    if (errno != EAGAIN) return -1;
    if (!runtime.wait_on(semaphore, deadline, "a semaphore", threads::by_throwing))
      return failure(ETIMEDOUT);
  }
  return 0;
}

}  // namespace

VERBSIM_INTERPOSE(long, syscall, long number, void* first, long second, long third, void* fourth,
                  long fifth, long sixth) {
  if (Runtime* runtime = number == SYS_close ? Runtime::current() : nullptr)
    runtime->descriptors().closed(static_cast<int>(reinterpret_cast<long>(first)));
  Runtime* runtime = number == SYS_futex ? Runtime::current() : nullptr;
  const auto operation = static_cast<int>(second);
  const auto value = static_cast<std::uint32_t>(third);
  const int command = operation & FUTEX_CMD_MASK;
  if (runtime != nullptr && (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET)) {
    return await_futex(*runtime, static_cast<std::uint32_t*>(first), operation, value,
                       static_cast<const timespec*>(fourth));
  }
  const long result = c_api::variadic<long>(VERBSIM_REAL(syscall))(number, first, second, third,
                                                                   fourth, fifth, sixth);
  if (runtime == nullptr || (command != FUTEX_WAKE && command != FUTEX_WAKE_BITSET)) return result;
  const std::size_t woken = runtime->wake(first, value);
  // Whether libstdc++ makes a call that wakes nobody depends on addresses, which no seed decides.
  if (woken != 0) runtime->preempt(threads::by_returning);
  return std::max(result, 0L) + static_cast<long>(woken);
}

VERBSIM_INTERPOSE(int, sem_wait, sem_t* semaphore) {
  Runtime* runtime = Runtime::current();
  return runtime != nullptr ? await_semaphore(*runtime, semaphore, 0, nullptr)
                            : VERBSIM_REAL(sem_wait)(semaphore);
}

VERBSIM_INTERPOSE(int, sem_timedwait, sem_t* semaphore, const timespec* until) {
  Runtime* runtime = Runtime::current();
  return runtime != nullptr ? await_semaphore(*runtime, semaphore, CLOCK_REALTIME, until)
                            : VERBSIM_REAL(sem_timedwait)(semaphore, until);
}

VERBSIM_INTERPOSE(int, sem_clockwait, sem_t* semaphore, clockid_t clock, const timespec* until) {
  Runtime* runtime = Runtime::current();
  return runtime != nullptr ? await_semaphore(*runtime, semaphore, clock, until)
                            : VERBSIM_REAL(sem_clockwait)(semaphore, clock, until);
}

VERBSIM_INTERPOSE(int, sem_trywait, sem_t* semaphore) {
  if (VERBSIM_REAL(sem_trywait)(semaphore) == 0) return 0;
  const int code = errno;
  // The caller may be trying in a loop.
  if (Runtime* runtime = Runtime::current()) runtime->yield();
  return failure(code);
}

VERBSIM_INTERPOSE(int, sem_post, sem_t* semaphore) {
  if (VERBSIM_REAL(sem_post)(semaphore) != 0) return -1;
  if (Runtime* runtime = Runtime::current()) {
    runtime->wake(semaphore);
    runtime->preempt(threads::by_returning);
  }
  return 0;
}

VERBSIM_INTERPOSE(int, pthread_barrier_wait, pthread_barrier_t* barrier) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return VERBSIM_REAL(pthread_barrier_wait)(barrier);
  runtime->preempt(threads::by_returning);
  // glibc keeps the count in the third word, and has no call that tells it.
  unsigned count = 0;
  std::memcpy(&count, &barrier->__size[2 * sizeof count], sizeof count);
  if (runtime->waiting_on(barrier) + 1 < count) {
    runtime->wait_on(barrier, forever, "a barrier", threads::no_way);
    return 0;
  }
  runtime->wake(barrier);
  return PTHREAD_BARRIER_SERIAL_THREAD;
}
