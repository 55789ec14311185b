// The lives of threads and processes.
#include "threads/runtime.hpp"

#include <fmt/format.h>

#include <cerrno>
#include <memory>
#include <utility>
#include <verbsim/check/detail/checking_backend.hpp>
#include <verbsim/core/detail/preemption.hpp>
#include <verbsim/core/detail/read_variable.hpp>
#include <verbsim/fabric/detail/virtual_process.hpp>

namespace verbsim::threads {
namespace {

[[gnu::constructor(101)]] void announce_threads() {
  detail::CRouting::make_threads = [](detail::CRouting& routing,
                                      std::uint64_t seed) -> std::unique_ptr<detail::Threads> {
    return std::make_unique<Runtime>(routing, seed);
  };
  detail::Preemption::hook = [] {
    if (Runtime* runtime = Runtime::current()) runtime->preempt();
  };
  detail::Preemption::is_polled = [](int fd) {
    const detail::CRouting* routing = detail::CRouting::current();
    return routing != nullptr && routing->threads &&
           static_cast<Runtime&>(*routing->threads).descriptors().is_watched(fd);
  };
}

}  // namespace

Runtime::Runtime(detail::CRouting& routing, std::uint64_t seed)
    : routing_(routing), scheduler_(*routing.scheduler), policy_(seed) {
  detail::read_variable("VERBSIM_SPIN_LIMIT", [this](std::string_view text) {
    spin_limit_ = detail::parse_duration(text);
  });
  watch_for_crashes();
  scheduler_.set_thread_support(this);
}

Runtime::~Runtime() {
  scheduler_.set_thread_support(nullptr);
  const detail::BelowSeam unscheduled;
  for (const auto& [id, thread] : joinable_) {
    if (thread.orphaned) pthread_detach(id);
  }
}

Runtime* Runtime::current() {
  const detail::CRouting* routing =
      detail::BelowSeam::now() ? nullptr : detail::CRouting::current();
  return routing != nullptr && !routing->scheduler->is_between_turns()
             ? static_cast<Runtime*>(routing->threads.get())
             : nullptr;
}

int Runtime::start_thread(Create create, pthread_t* id, const pthread_attr_t* attr,
                          void* (*routine)(void*), void* argument) {
  if (!main_timer_) main_timer_.emplace();
  auto thread = std::make_unique<Thread>(*this, routine, argument);
  if (const int code = detail::call_library(create, id, attr, Thread::start, thread.get()))
    return code;
  Actor& leader = running().main_thread();
  Actor& actor = scheduler_.add(
      {.name = fmt::format("thread {} of {}", ++processes_[&leader].threads_started, leader.name),
       .code = std::move(thread),
       .leader = &leader,
       .cancelled = running().cancelled});
  int state = PTHREAD_CREATE_JOINABLE;
  if (attr != nullptr) pthread_attr_getdetachstate(attr, &state);
  joinable_[*id] = {&actor, &leader, state == PTHREAD_CREATE_DETACHED};
  ++live_threads_;
  preempt(by_returning);
  return 0;
}

std::optional<int> Runtime::await_end(pthread_t id, Duration deadline) {
  const auto found = joinable_.find(id);
  if (found == joinable_.end() || found->second.detached || found->second.actor == &running())
    return std::nullopt;
  const Joinable& thread = found->second;
  if (thread.actor != nullptr &&
      !wait_on(&thread, deadline, thread.actor->name + " to end", either_way))
    return ETIMEDOUT;
  return joinable_.extract(found).mapped().stuck ? std::optional{0} : std::nullopt;
}

void Runtime::note_detached(pthread_t id) {
  const auto found = joinable_.find(id);
  if (found == joinable_.end()) return;
  found->second.detached = true;
  if (found->second.actor == nullptr) joinable_.erase(found);
}

void Runtime::interrupt(pthread_t id) {
  const auto found = joinable_.find(id);
  Actor* actor = found != joinable_.end() ? found->second.actor : nullptr;
  if (actor != nullptr && actor != &running()) scheduler_.wake(*actor, scheduler_.now());
}

void Runtime::adopt_thread() {
  detail::CRouting::adopt(&routing_);
  scheduler_.claim();
}

void Runtime::note_stuck_thread() { joinable_.at(pthread_self()).stuck = true; }

void Runtime::end_thread() {
  release_locks(running().cancelled);
  Joinable& thread = joinable_.at(pthread_self());
  thread.actor = nullptr;
  wake(&thread);
  if (thread.detached) joinable_.erase(pthread_self());
  --live_threads_;
  detail::CRouting::adopt(nullptr);
}

void Runtime::begin_process(detail::Halting halting) { processes_[&running()] = {halting}; }

/// The adapter must not touch the stacks that are about to go.
void Runtime::halt(Process& process) {
  if (!std::exchange(process.cut_off, true) && process.halting.adapter != nullptr)
    process.halting.adapter->fail_all_qps();
}

void Runtime::end_threads() {
  Actor& self = running();
  if (self.leader != nullptr) abandon();
  Process& process = processes_[&self];
  if (self.threads != 0) halt(process);
  scheduler_.cancel_threads(self);
  while (self.threads != 0) scheduler_.pause(scheduler_.now(), "its threads to end", false);
  if (process.cut_off && process.halting.checker != nullptr)
    process.halting.checker->note_threads_ended();
  // The caller's own waits are over too, and unwinding may free its locks.
  if (self.cancelled) forget_waits();
}

void Runtime::end_process() {
  const Actor& self = running();
  const Process process = processes_.extract(&self).mapped();
  release_locks(self.cancelled);
  descriptors_.release(self, process.cut_off);
  if (process.cut_off && process.halting.adapter != nullptr)
    process.halting.adapter->release_descriptors();
  for (auto& [id, thread] : joinable_) {
    if (thread.leader != &self) continue;
    thread.orphaned = self.cancelled;
    thread.leader = nullptr;
  }
}

void Runtime::stop(Exits exits) {
  end_threads();
  if (exits.may_throw && std::uncaught_exceptions() == 0) throw detail::Cancelled{};
  abandon();
}

void Runtime::abandon() {
  Actor& self = running();
  self.cancelled = true;
  forget_waits();
  release_locks(true);
  halt(processes_[&self.main_thread()]);
  if (self.leader != nullptr) static_cast<Thread&>(*self.code).die();
  routing_.end_process();
  self.abandoned = true;
  for (;;) self.code->suspend();
}

void Runtime::crash(const std::exception_ptr& failure) {
  if (!running().cancelled) scheduler_.fail(failure);
  abandon();
}

bool Runtime::is_dying() {
  return running().leader != nullptr && static_cast<Thread&>(*running().code).is_dying();
}

bool Runtime::has_spun_too_long() {
  const std::uint64_t progress = calls_ + scheduler_.turns();
  const bool spun = std::exchange(progress_seen_, progress) == progress && live_threads_ != 0;
  spun_for_ = spun ? spun_for_ + SpinTimer::tick : Duration{};
  return spun && spun_for_ >= spin_limit_;
}

}  // namespace verbsim::threads
