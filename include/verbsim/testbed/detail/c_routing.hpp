#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/c_process.hpp>
#include <verbsim/fabric/detail/scheduler.hpp>
#include <verbsim/testbed/detail/threads.hpp>

namespace verbsim::detail {

/// How the C calls of verbsim::c_verbs find the calling thread's testbed, and its running actor.
class CRouting {
 public:
  /// Set before main by that library.
  static inline bool linked = false;

  /// Set before main by verbsim::threads.
  static inline std::unique_ptr<Threads> (*make_threads)(CRouting&, std::uint64_t seed) = nullptr;

  /// Gives the running actor a process for as long as it lives.
  class Scope {
   public:
    Scope(CRouting& routing, CProcess process, Halting halting) : routing_(routing) {
      routing_.processes_.emplace(&routing.scheduler->current(), std::move(process));
      if (routing_.threads) routing_.threads->begin_process(halting);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { routing_.end_process(); }

   private:
    CRouting& routing_;
  };

  /// `open` makes the process of code that is not an actor.
  CRouting(std::shared_ptr<Scheduler> turns, std::uint64_t seed, std::function<CProcess()> open)
      : scheduler(std::move(turns)),
        virtual_time(!scheduler->is_real_time()),
        open_(std::move(open)),
        outer_(std::exchange(latest, this)) {
    if (make_threads != nullptr) threads = make_threads(*this, seed);
  }
  CRouting(const CRouting&) = delete;
  CRouting& operator=(const CRouting&) = delete;
  ~CRouting() {
    threads.reset();
    CRouting** link = &latest;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link != nullptr) *link = outer_;
  }

  /// Null if this thread has no testbed.
  static CRouting* current() { return latest; }

  /// For a thread that the testbed schedules. Null is for its end.
  static void adopt(CRouting* routing) { latest = routing; }

  CProcess& process() {
    const Actor* actor = &scheduler->current().main_thread();
    const auto found = processes_.find(actor);
    if (found != processes_.end()) return found->second;
    return processes_.emplace(actor, open_()).first->second;
  }

  /// The running actor's.
  void end_process() {
    if (threads) threads->end_threads();
    processes_.erase(&scheduler->current());
    if (threads) threads->end_process();
  }

  std::shared_ptr<Scheduler> scheduler;
  bool virtual_time;
  /// What each clock would have read at virtual time 0.
  std::map<int, Duration> clock_origins;
  std::int64_t clock_reads = 0;
  /// Null without verbsim::threads.
  std::unique_ptr<Threads> threads;

 private:
  static inline thread_local CRouting* latest = nullptr;

  std::function<CProcess()> open_;
  CRouting* outer_;
  std::unordered_map<const Actor*, CProcess> processes_;
};

}  // namespace verbsim::detail
