#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <list>
#include <memory>
#include <random>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <tuple>
#include <utility>
#include <verbsim/core/detail/below_seam.hpp>
#include <verbsim/core/units.hpp>
#include <verbsim/fabric/detail/fiber.hpp>
#include <verbsim/fabric/stalled.hpp>

namespace verbsim::detail {

/// What happens between actors' turns: packets and timers.
class EventSource {
 public:
  [[nodiscard]] virtual Duration next_event() const = 0;
  /// Fires each event that `Scheduler::move_on_to` allows.
  virtual void fire_due() = 0;

 protected:
  EventSource() = default;
  ~EventSource() = default;
};

/// Unwinds an actor whose run is over. Not a std::exception, so that ordinary handlers miss it.
struct Cancelled {};

/// Runs blocking code as actors, one at a time, in an order that the seed decides.
/// Code outside any actor may block too, and everything else runs while it does.
class Scheduler {
 public:
  struct Actor {
    std::string name;
    std::unique_ptr<Fiber> fiber{};  // Null for the code outside.
    std::string_view waiting_for = "its first turn";
    Duration due = forever;
    std::uint64_t lot = 0;  // Orders actors that are due together.
    std::uint64_t serial = 0;
    bool spinning = false;
    bool cancelled = false;
  };

  /// With no event source, time is real.
  Scheduler(EventSource* events, std::uint64_t seed, Duration time_limit)
      : events_(events), random_(seed), time_limit_(time_limit) {}

  [[nodiscard]] Duration now() const {
    return events_ != nullptr ? now_ : std::chrono::steady_clock::now() - start_;
  }
  Actor& current() { return *current_; }

  void spawn(std::string name, std::function<void()> body) {
    auto fiber = std::make_unique<Fiber>([this, body = std::move(body)] {
      try {
        if (!current_->cancelled) body();
      } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): unwinding was the point.
      } catch (...) {
        if (!failure_) failure_ = std::current_exception();
      }
    });
    actors_.push_back({.name = std::move(name), .fiber = std::move(fiber), .serial = ++spawned_});
    enqueue(actors_.back(), now());
  }

  /// Until every actor has returned. The first exception from one ends the others, and is rethrown.
  void run() {
    if (current_ != &outside_) throw std::logic_error("run() was called from inside an actor");
    while (!actors_.empty()) take_turn();
  }

  /// Until `deadline`, or an earlier `wake`.
  void block(Duration deadline, std::string_view waiting_for, bool spinning = false) {
    Actor& self = *current_;
    self.waiting_for = waiting_for;
    self.spinning = spinning;
    if (!spinning) idle_polls_ = 0;
    if (self.fiber == nullptr) {
      enqueue(self, deadline);
      while (take_turn() != &self) {
      }
      return;
    }
    // A destructor that waits while unwinding must not be thrown out of.
    const auto check_cancelled = [&] {
      if (self.cancelled && std::uncaught_exceptions() == 0) throw Cancelled{};
    };
    check_cancelled();
    enqueue(self, deadline);
    self.fiber->suspend();
    check_cancelled();
  }

  void wake(Actor& actor, Duration when) {
    idle_polls_ = 0;
    if (when >= actor.due || actor.cancelled) return;
    dequeue(actor);
    enqueue(actor, when);
  }

  /// The actor is unwound from the wait that it is in, or from its next.
  void cancel(Actor& actor) {
    if (&actor != current_) wake(actor, now());
    actor.cancelled = true;
  }

  /// An empty poll, by code whose polls have been empty for `idle_for`. It costs a quantum, which
  /// grows with the wait: a long timeout then takes few polls, and a deadline that the code checks
  /// for itself is overshot by a sixteenth at most.
  void spin(Duration idle_for, std::string_view waiting_for = "a poll to find something") {
    const bool pending = events_ != nullptr && events_->next_event() != forever;
    const Duration longest = std::chrono::milliseconds{pending ? 100 : 1};
    idle_polls_ = pending ? 0 : idle_polls_ + 1;
    block(now() + std::clamp(idle_for / 16, quantum, longest), waiting_for, true);
  }

  /// The latest time up to which only events happen.
  [[nodiscard]] Duration horizon() const { return std::min(first_due_, time_limit_); }

  /// Sets the clock to the time of an event, unless an actor is due before it.
  bool move_on_to(Duration time) {
    if (time == forever || time > first_due_) return false;
    advance_to(time);
    return true;
  }

  /// Unwinds every actor. One that cannot be unwound, as a destructor keeps waiting, is abandoned.
  void cancel_all() noexcept {
    constexpr int turns_to_unwind = 1000;
    dequeue(outside_);
    for (Actor& actor : actors_) actor.cancelled = true;
    for (Actor& actor : actors_) {
      for (int turn = 0; turn < turns_to_unwind && !actor.fiber->finished(); ++turn) {
        dequeue(actor);
        resume(actor);
      }
      dequeue(actor);
    }
    graveyard_.splice(graveyard_.end(), actors_);
    graveyard_.remove_if([](const Actor& actor) { return actor.fiber->finished(); });
  }

 private:
  static constexpr Duration quantum{100};
  // Enough that a loop with a bound of its own ends first.
  static constexpr std::uint64_t idle_poll_limit = 1U << 21U;

  struct Earlier {
    bool operator()(const Actor* left, const Actor* right) const {
      return std::tie(left->due, left->lot, left->serial) <
             std::tie(right->due, right->lot, right->serial);
    }
  };

  /// The code outside is in no queue, so that polling with no actors about costs little.
  Actor& first_in_line() {
    return queue_.empty() || Earlier{}(&outside_, *queue_.begin()) ? outside_ : **queue_.begin();
  }

  void enqueue(Actor& actor, Duration due) {
    actor.due = std::max(due, now_);
    if (!actors_.empty()) actor.lot = random_();
    if (due != forever && &actor != &outside_) queue_.insert(&actor);
    first_due_ = std::min(first_due_, actor.due);
  }

  void dequeue(Actor& actor) {
    if (actor.due != forever && &actor != &outside_) queue_.erase(&actor);
    actor.due = forever;
    first_due_ = first_in_line().due;
  }

  void resume(Actor& actor) {
    current_ = &actor;
    actor.fiber->resume();
    current_ = &outside_;
  }

  /// Fires events until an actor is due, and runs it. Returns it only if it is the code outside.
  Actor* take_turn() {
    if (events_ != nullptr) events_->fire_due();
    if (first_due_ == forever || only_spinning()) give_up("deadlock: nothing more can happen");
    Actor& actor = first_in_line();
    advance_to(actor.due);
    dequeue(actor);
    if (&actor == &outside_) return &outside_;
    run_turn(actor);
    return nullptr;
  }

  [[gnu::noinline]] void run_turn(Actor& actor) {
    resume(actor);
    if (actor.fiber->finished())
      actors_.remove_if([&](const Actor& other) { return &other == &actor; });
    if (failure_) {
      cancel_all();
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

  bool only_spinning() {
    if (idle_polls_ < idle_poll_limit) return false;
    idle_polls_ = 0;
    return (outside_.due == forever || outside_.spinning) &&
           std::ranges::all_of(queue_, &Actor::spinning);
  }

  void advance_to(Duration time) {
    if (time > time_limit_ || events_ == nullptr) wait_for(time);
    now_ = std::max(now_, time);
  }

  [[gnu::noinline]] void wait_for(Duration time) {
    if (time > time_limit_)
      give_up(fmt::format("the time limit of {} has passed", duration_text(time_limit_)));
    const BelowSeam real_sleep;
    std::this_thread::sleep_until(start_ + time);
  }

  [[noreturn, gnu::noinline]] void give_up(std::string_view why) {
    std::string message{why};
    constexpr std::size_t most_listed = 16;
    std::size_t listed = 0;
    for (const Actor& actor : actors_) {
      if (listed++ < most_listed)
        message += fmt::format("\n  {} waits for {}", actor.name, actor.waiting_for);
    }
    if (listed > most_listed) message += fmt::format("\n  and {} more", listed - most_listed);
    if (actors_.empty())
      message += fmt::format("\n  the caller waits for {}", outside_.waiting_for);
    cancel_all();
    failure_ = nullptr;
    throw Stalled{message};
  }

  EventSource* events_;
  std::mt19937_64 random_;
  Duration time_limit_;
  Duration now_{};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  Actor outside_{};
  Actor* current_ = &outside_;
  std::list<Actor> actors_;
  std::list<Actor> graveyard_;  // Abandoned actors, which others may still point to.
  std::set<Actor*, Earlier> queue_;
  Duration first_due_ = forever;
  std::uint64_t spawned_ = 0;
  std::uint64_t idle_polls_ = 0;
  std::exception_ptr failure_;
};

}  // namespace verbsim::detail
