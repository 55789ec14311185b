#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/c_process.hpp>
#include <verbsim/fabric/detail/scheduler.hpp>

namespace verbsim::detail {

/// How the C calls of verbsim::c_verbs find the calling thread's testbed, and its running actor.
class CRouting {
 public:
  /// Set before main by that library.
  static inline bool linked = false;

  /// Gives the running actor a process for as long as it lives.
  class Scope {
   public:
    Scope(CRouting& routing, CProcess process)
        : routing_(routing), actor_(&routing.scheduler->current()) {
      routing_.processes_.emplace(actor_, std::move(process));
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { routing_.processes_.erase(actor_); }

   private:
    CRouting& routing_;
    const Scheduler::Actor* actor_;
  };

  /// `open` makes the process of code that is not an actor.
  CRouting(std::shared_ptr<Scheduler> turns, bool simulated, std::function<CProcess()> open)
      : scheduler(std::move(turns)),
        virtual_time(simulated),
        open_(std::move(open)),
        outer_(std::exchange(latest, this)) {}
  CRouting(const CRouting&) = delete;
  CRouting& operator=(const CRouting&) = delete;
  ~CRouting() {
    CRouting** link = &latest;
    while (*link != nullptr && *link != this) link = &(*link)->outer_;
    if (*link != nullptr) *link = outer_;
  }

  /// Null if this thread has no testbed.
  static CRouting* current() { return latest; }

  CProcess& process() {
    const auto found = processes_.find(&scheduler->current());
    if (found != processes_.end()) return found->second;
    return processes_.emplace(&scheduler->current(), open_()).first->second;
  }

  std::shared_ptr<Scheduler> scheduler;
  bool virtual_time;
  /// What each clock would have read at virtual time 0.
  std::map<int, Duration> clock_origins;
  std::int64_t clock_reads = 0;

 private:
  static inline thread_local CRouting* latest = nullptr;

  std::function<CProcess()> open_;
  CRouting* outer_;
  std::unordered_map<const Scheduler::Actor*, CProcess> processes_;
};

}  // namespace verbsim::detail
