// How a thread gives way, and waits for another.
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <iterator>
#include <ranges>

#include "threads/runtime.hpp"

namespace verbsim::threads {

void Runtime::pause(Duration deadline, std::string_view what, bool spinning, Exits exits) {
  const Actor& self = running();
  ++calls_;
  if (!spinning) busy_calls_ = 0;
  if (self.code == nullptr) {
    pause_outside(deadline, what, spinning, exits);
    return;
  }
  const bool is_cancellation_point = self.leader != nullptr && exits.may_throw && !spinning;
  if (self.cancelled) stop(exits);
  if (is_cancellation_point) pthread_testcancel();
  scheduler_.pause(deadline, what, spinning);
  if (self.cancelled && std::uncaught_exceptions() == 0) stop(exits);
  // A destructor that joins can go on unwinding, as its thread is then gone.
  if (self.cancelled) end_threads();
  if (is_cancellation_point) pthread_testcancel();
}

/// The code outside cannot be abandoned. If its call can return, the failure is kept for later,
/// since throwing past a std::thread or out of a destructor would end the program.
void Runtime::pause_outside(Duration deadline, std::string_view what, bool spinning, Exits exits) {
  scheduler_.rethrow_deferred();
  try {
    scheduler_.pause(deadline, what, spinning);
  } catch (...) {
    if (!exits.may_return) throw;
    scheduler_.defer(std::current_exception());
  }
}

void Runtime::preempt(Exits exits) {
  // Enough that a loop with a bound of its own ends first.
  constexpr std::uint64_t many_calls = 100'000;
  const Actor& self = running();
  ++calls_;
  if (!self.has_threads() || is_dying()) return;
  if (self.cancelled && std::uncaught_exceptions() != 0) {
    end_threads();
  } else if (self.cancelled) {
    stop(exits);
  } else if (++busy_calls_; busy_calls_ > many_calls && busy_calls_ % 16 == 0) {
    // It may be locking and unlocking until another thread sets a flag.
    pause(scheduler_.end_of_spin({}), "another thread, in a loop that never blocks", true, exits);
  } else if (const auto stall = policy_.stall()) {
    pause(scheduler_.now() + *stall, "its turn", true, exits);
  }
}

void Runtime::yield() {
  if (is_dying() || (running().cancelled && std::uncaught_exceptions() != 0 && ++busy_calls_ < 64))
    return;
  pause(scheduler_.end_of_spin({}), "another thread, in a loop", true, by_returning);
}

void Runtime::after_clock_reads() {
  if (current() == this && running().has_threads() && !running().cancelled) yield();
}

void Runtime::await(std::span<const pollfd> files, Duration deadline) {
  Actor& self = running();
  // A real device makes its descriptors ready with no turn's doing.
  if (scheduler_.is_real_time())
    deadline = std::min(deadline, scheduler_.now() + std::chrono::microseconds{200});
  descriptors_.watch(self, files);
  try {
    pause(deadline, "a descriptor", false, by_throwing);
  } catch (...) {
    descriptors_.stop_watching(self);
    throw;
  }
  descriptors_.stop_watching(self);
}

bool Runtime::look_at_descriptors(Duration real_time) {
  return descriptors_.wake_watchers(scheduler_, real_time);
}

Duration Runtime::deadline_of(clockid_t clock, const timespec* moment) {
  constexpr auto never = std::chrono::duration_cast<std::chrono::seconds>(forever).count();
  if (moment == nullptr || moment->tv_sec >= never) return forever;
  timespec now{};
  clock_gettime(clock, &now);
  const Duration left =
      moment->tv_sec < 0 ? Duration{} : detail::span_of(*moment) - detail::span_of(now);
  return detail::later_by(scheduler_.now(), std::max(left, Duration{}));
}

bool Runtime::wait_on(const void* address, Duration deadline, std::string_view what, Exits exits) {
  Actor* self = &running();
  const auto still_waits = [&] { return std::ranges::count(waiters_, self, &Waiter::actor) != 0; };
  waiters_.push_back({address, self});
  try {
    // A wait whose time is up still costs a little, as a thread may be repeating it.
    if (deadline <= scheduler_.now()) pause(scheduler_.end_of_spin({}), what, true, exits);
    while (still_waits() && scheduler_.now() < deadline) pause(deadline, what, false, exits);
  } catch (...) {
    forget_waits();
    throw;
  }
  const bool woken = !still_waits();
  forget_waits();
  return woken;
}

std::size_t Runtime::waiting_on(const void* address) const {
  return static_cast<std::size_t>(std::ranges::count(waiters_, address, &Waiter::address));
}

std::size_t Runtime::wake(const void* address, std::size_t most) {
  const std::size_t waiting = waiting_on(address);
  const std::size_t count = std::min(waiting, most);
  for (std::size_t woken = 0; woken < count; ++woken) {
    std::size_t skipped = count < waiting ? policy_.pick(waiting - woken) : 0;
    const auto waiter = std::ranges::find_if(
        waiters_, [&](const Waiter& one) { return one.address == address && skipped-- == 0; });
    scheduler_.wake(*waiter->actor, scheduler_.now());
    waiters_.erase(waiter);
  }
  return count;
}

void Runtime::forget_waits() {
  std::erase_if(waiters_, [this](const Waiter& one) { return one.actor == &running(); });
  descriptors_.stop_watching(running());
}

bool Runtime::holds(const void* object) {
  return std::ranges::any_of(
      holds_, [&](const Hold& hold) { return hold.object == object && hold.owner == &running(); });
}

/// The real lock is taken too, to keep out threads that are not the testbed's. It cannot tell
/// actors apart, as they share one real thread.
int Runtime::lock(void* object, const LockCalls& calls, std::optional<Duration> deadline) {
  for (;;) {
    const auto other = std::ranges::find_if(holds_, [&](const Hold& hold) {
      return hold.object == object && hold.owner != &running() &&
             !(calls.shared && hold.calls->shared);
    });
    const int code = other == holds_.end() ? calls.try_lock(object) : EBUSY;
    if (code == 0 || code == EOWNERDEAD) holds_.push_back({object, &calls, &running()});
    if (code != EBUSY || !deadline) return code;
    if (scheduler_.now() >= *deadline) return ETIMEDOUT;
    if (other != holds_.end() || holds(object)) {
      const std::string what = fmt::format(
          "{} that {} holds", calls.noun, other != holds_.end() ? other->owner->name : "it itself");
      wait_on(object, *deadline, what, by_returning);
    } else {
      detail::call_library(sched_yield);
      pause(scheduler_.end_of_spin({}), "a lock whose holder has ended, or is not the testbed's",
            true, by_returning);
    }
  }
}

int Runtime::unlock(void* object, const LockCalls& calls) {
  auto hold = std::ranges::find_if(
      holds_, [&](const Hold& one) { return one.object == object && one.owner == &running(); });
  if (hold == holds_.end()) hold = std::ranges::find(holds_, object, &Hold::object);
  if (const int code = calls.unlock(object)) return code;
  if (hold != holds_.end()) holds_.erase(hold);
  wake(object);
  return 0;
}

/// A lock that outlives the run must not stay locked for the next one.
void Runtime::release_locks(bool unlock) {
  std::erase_if(holds_, [&](const Hold& hold) {
    if (hold.owner != &running()) return false;
    if (unlock) hold.calls->unlock(hold.object);
    wake(hold.object);
    return true;
  });
}

}  // namespace verbsim::threads
