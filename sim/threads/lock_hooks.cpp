// Mutexes, read-write locks, spin locks, condition variables and pthread_once.
#include <pthread.h>

#include <cerrno>
#include <ctime>
#include <optional>

#include "threads/real.hpp"
#include "threads/runtime.hpp"

using namespace verbsim;
using threads::LockCalls;
using threads::Runtime;

// `LockCalls` needs these before they are defined.
extern "C" {
int own_pthread_mutex_trylock(void* object) __asm__("pthread_mutex_trylock");
int own_pthread_mutex_unlock(void* object) __asm__("pthread_mutex_unlock");
int own_pthread_rwlock_tryrdlock(void* object) __asm__("pthread_rwlock_tryrdlock");
int own_pthread_rwlock_trywrlock(void* object) __asm__("pthread_rwlock_trywrlock");
int own_pthread_rwlock_unlock(void* object) __asm__("pthread_rwlock_unlock");
int own_pthread_spin_trylock(void* object) __asm__("pthread_spin_trylock");
int own_pthread_spin_unlock(void* object) __asm__("pthread_spin_unlock");
}

namespace {

#define VERBSIM_CALL(name) [](void* object) { return VERBSIM_REAL(name)(object); }
constexpr LockCalls of_mutex{"a mutex", VERBSIM_CALL(pthread_mutex_trylock),
                             VERBSIM_CALL(pthread_mutex_unlock)};
constexpr LockCalls of_reader{"a read-write lock", VERBSIM_CALL(pthread_rwlock_tryrdlock),
                              VERBSIM_CALL(pthread_rwlock_unlock), true};
constexpr LockCalls of_writer{"a read-write lock", VERBSIM_CALL(pthread_rwlock_trywrlock),
                              VERBSIM_CALL(pthread_rwlock_unlock)};
constexpr LockCalls of_spin_lock{"a spin lock", VERBSIM_CALL(pthread_spin_trylock),
                                 VERBSIM_CALL(pthread_spin_unlock)};
constexpr LockCalls of_once{"a call_once", [](void*) { return 0; }, [](void*) { return 0; }};
#undef VERBSIM_CALL

/// `until` may be null.
int take_lock(Runtime& runtime, void* object, const LockCalls& calls, clockid_t clock = 0,
              const timespec* until = nullptr) {
  runtime.preempt(threads::by_returning);
  // glibc keeps a mutex's type in the low bits, and has no call that tells it.
  if (&calls == &of_mutex &&
      (static_cast<pthread_mutex_t*>(object)->__data.__kind & 3) == PTHREAD_MUTEX_ERRORCHECK &&
      runtime.holds(object))
    return EDEADLK;
  return runtime.lock(object, calls, runtime.deadline_of(clock, until));
}

int try_lock(void* object, const LockCalls& calls) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return calls.try_lock(object);
  runtime->preempt(threads::by_returning);
  const int code = runtime->lock(object, calls, std::nullopt);
  // The caller may be trying in a loop.
  if (code == EBUSY) runtime->yield();
  return code;
}

int release_lock(void* object, const LockCalls& calls) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return calls.unlock(object);
  const int code = runtime->unlock(object, calls);
  runtime->preempt(threads::by_returning);
  return code;
}

int await_signal(Runtime& runtime, pthread_cond_t* condition, void* mutex, clockid_t clock,
                 const timespec* until) {
  // A signal that is sent without the mutex can be lost here.
  runtime.preempt(threads::by_returning);
  const Duration deadline = runtime.deadline_of(clock, until);
  if (const int code = runtime.unlock(mutex, of_mutex)) return code;
  bool signalled = false;
  try {
    signalled = runtime.wait_on(condition, deadline, "a condition variable", threads::by_throwing);
  } catch (...) {
    runtime.lock(mutex, of_mutex, forever);
    throw;
  }
  runtime.lock(mutex, of_mutex, forever);
  return signalled ? 0 : ETIMEDOUT;
}

void signal_waiters(const pthread_cond_t* condition, std::size_t most) {
  if (Runtime* runtime = Runtime::current()) {
    runtime->wake(condition, most);
    runtime->preempt(threads::by_returning);
  }
}

}  // namespace

#define VERBSIM_LOCK(name, calls)                                                                \
  VERBSIM_INTERPOSE(int, name, void* object) {                                                   \
    Runtime* runtime = Runtime::current();                                                       \
    return runtime != nullptr ? take_lock(*runtime, object, calls) : VERBSIM_REAL(name)(object); \
  }
#define VERBSIM_TIMED_LOCK(name, calls)                                                   \
  VERBSIM_INTERPOSE(int, name, void* object, const timespec* until) {                     \
    Runtime* runtime = Runtime::current();                                                \
    return runtime != nullptr ? take_lock(*runtime, object, calls, CLOCK_REALTIME, until) \
                              : VERBSIM_REAL(name)(object, until);                        \
  }
#define VERBSIM_CLOCK_LOCK(name, calls)                                                \
  VERBSIM_INTERPOSE(int, name, void* object, clockid_t clock, const timespec* until) { \
    Runtime* runtime = Runtime::current();                                             \
    return runtime != nullptr ? take_lock(*runtime, object, calls, clock, until)       \
                              : VERBSIM_REAL(name)(object, clock, until);              \
  }

VERBSIM_LOCK(pthread_mutex_lock, of_mutex)
VERBSIM_LOCK(pthread_rwlock_rdlock, of_reader)
VERBSIM_LOCK(pthread_rwlock_wrlock, of_writer)
VERBSIM_LOCK(pthread_spin_lock, of_spin_lock)
VERBSIM_TIMED_LOCK(pthread_mutex_timedlock, of_mutex)
VERBSIM_TIMED_LOCK(pthread_rwlock_timedrdlock, of_reader)
VERBSIM_TIMED_LOCK(pthread_rwlock_timedwrlock, of_writer)
VERBSIM_CLOCK_LOCK(pthread_mutex_clocklock, of_mutex)
VERBSIM_CLOCK_LOCK(pthread_rwlock_clockrdlock, of_reader)
VERBSIM_CLOCK_LOCK(pthread_rwlock_clockwrlock, of_writer)

extern "C" {
int own_pthread_mutex_trylock(void* object) { return try_lock(object, of_mutex); }
int own_pthread_rwlock_tryrdlock(void* object) { return try_lock(object, of_reader); }
int own_pthread_rwlock_trywrlock(void* object) { return try_lock(object, of_writer); }
int own_pthread_spin_trylock(void* object) { return try_lock(object, of_spin_lock); }
int own_pthread_mutex_unlock(void* object) { return release_lock(object, of_mutex); }
int own_pthread_rwlock_unlock(void* object) { return release_lock(object, of_writer); }
int own_pthread_spin_unlock(void* object) { return release_lock(object, of_spin_lock); }
}

VERBSIM_INTERPOSE(int, pthread_cond_wait, pthread_cond_t* condition, void* mutex) {
  Runtime* runtime = Runtime::current();
  return runtime != nullptr ? await_signal(*runtime, condition, mutex, 0, nullptr)
                            : VERBSIM_REAL(pthread_cond_wait)(condition, mutex);
}

VERBSIM_INTERPOSE(int, pthread_cond_timedwait, pthread_cond_t* condition, void* mutex,
                  const timespec* until) {
  Runtime* runtime = Runtime::current();
  if (runtime == nullptr) return VERBSIM_REAL(pthread_cond_timedwait)(condition, mutex, until);
  // glibc keeps the choice of pthread_condattr_setclock in this bit.
  const clockid_t clock = (condition->__data.__wrefs & 2U) != 0 ? CLOCK_MONOTONIC : CLOCK_REALTIME;
  return await_signal(*runtime, condition, mutex, clock, until);
}

VERBSIM_INTERPOSE(int, pthread_cond_clockwait, pthread_cond_t* condition, void* mutex,
                  clockid_t clock, const timespec* until) {
  Runtime* runtime = Runtime::current();
  return runtime != nullptr ? await_signal(*runtime, condition, mutex, clock, until)
                            : VERBSIM_REAL(pthread_cond_clockwait)(condition, mutex, clock, until);
}

// The real calls come first, as whoever is woken may destroy the variable.

VERBSIM_INTERPOSE(int, pthread_cond_signal, pthread_cond_t* condition) {
  const int code = VERBSIM_REAL(pthread_cond_signal)(condition);
  signal_waiters(condition, 1);
  return code;
}

VERBSIM_INTERPOSE(int, pthread_cond_broadcast, pthread_cond_t* condition) {
  const int code = VERBSIM_REAL(pthread_cond_broadcast)(condition);
  signal_waiters(condition, SIZE_MAX);
  return code;
}

/// No other thread runs here unless it must, since only a program's first run has work to do.
VERBSIM_INTERPOSE(int, pthread_once, pthread_once_t* once, void (*routine)()) {
  Runtime* runtime = Runtime::current();
  // The unwinder calls this too, so it must not need a `catch`.
  struct Exclusive {
    Runtime* runtime;
    pthread_once_t* once;
    ~Exclusive() {
      if (runtime != nullptr) runtime->unlock(once, of_once);
    }
  };
  if (runtime != nullptr) runtime->lock(once, of_once, forever);
  const Exclusive exclusive{runtime, once};
  return VERBSIM_REAL(pthread_once)(once, routine);
}
