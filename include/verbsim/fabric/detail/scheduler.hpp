#pragma once

#include <fmt/format.h>
#include <pthread.h>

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
#include <verbsim/fabric/detail/actor.hpp>
#include <verbsim/fabric/detail/fiber.hpp>
#include <verbsim/fabric/detail/foreign_thread.hpp>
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

/// Runs blocking code as actors, one at a time, in an order that the seed decides.
/// Code outside any actor may block too, and everything else runs while it does.
class Scheduler {
 public:
  /// With no event source, time is real.
  Scheduler(EventSource* events, std::uint64_t seed, Duration time_limit)
      : events_(events), random_(seed), time_limit_(time_limit) {}

  [[nodiscard]] Duration now() const { return events_ != nullptr ? now_ : real_now(); }
  /// `now`, where time is known to be virtual.
  [[nodiscard]] Duration virtual_now() const { return now_; }
  Actor& current() { return *current_; }
  [[nodiscard]] bool is_real_time() const { return events_ == nullptr; }
  /// Whether the scheduler's own code is running, as opposed to an actor's or the caller's.
  [[nodiscard]] bool is_between_turns() const { return current_ == &outside_ && running_; }
  [[nodiscard]] std::uint64_t turns() const { return turns_; }

  /// From now on, only the calling thread may use the scheduler.
  void claim() { thread_ = __builtin_thread_pointer(); }
  void check_thread() const {
    if (thread_ != __builtin_thread_pointer() && thread_ != nullptr) [[unlikely]]
      stop_foreign_thread();
  }

  /// It may be null.
  void set_thread_support(ThreadSupport* threads) { threads_ = threads; }

  void spawn(std::string name, std::function<void()> body) {
    auto fiber = std::make_unique<Fiber>([this, body = std::move(body)] {
      try {
        if (!current_->cancelled) body();
      } catch (const Cancelled&) {  // NOLINT(bugprone-empty-catch): unwinding was the point.
      } catch (...) {
        fail(std::current_exception());
      }
    });
    add({.name = std::move(name), .code = std::move(fiber)});
  }

  Actor& add(Actor fresh) {
    Actor& actor = actors_.emplace_back(std::move(fresh));
    actor.serial = ++spawned_;
    ++(actor.leader != nullptr ? actor.leader->threads : leaders_);
    enqueue(actor, now());
    return actor;
  }

  /// Ends the run once the present turn is over.
  void fail(std::exception_ptr failure) {
    if (!failure_) failure_ = std::move(failure);
  }

  /// Keeps the failure of a wait that could not throw, for the outside's next wait that can.
  void defer(std::exception_ptr failure) { deferred_ = std::move(failure); }
  [[nodiscard]] bool has_deferred() const { return deferred_ != nullptr; }
  void rethrow_deferred() {
    if (deferred_) std::rethrow_exception(std::exchange(deferred_, nullptr));
  }

  /// Until every actor has returned. The first exception from one ends the others, and is rethrown.
  void run() {
    if (current_ != &outside_) throw std::logic_error("run() was called from inside an actor");
    const Running guard{*this};
    // A test may call this on a thread of its own, to give it a timeout.
    if (thread_ != nullptr) claim();
    rethrow_deferred();
    outside_.waiting_for = "its actors";
    while (leaders_ != 0) take_turn();
  }

  /// Until `deadline`, or an earlier `wake`. An actor that is cancelled is unwound from here.
  void block(Duration deadline, std::string_view waiting_for, bool spinning = false) {
    check_thread();
    const auto check = [&, &self = *current_] {
      if (self.cancelled || self.leader != nullptr || deferred_) [[unlikely]]
        check_for_end(self, spinning);
    };
    check();
    pause(deadline, waiting_for, spinning);
    check();
  }

  /// As `block`, but the caller looks whether it has been cancelled.
  void pause(Duration deadline, std::string_view waiting_for, bool spinning) {
    Actor& self = *current_;
    self.waiting_for = waiting_for;
    self.spinning = spinning;
    if (!spinning) idle_polls_ = 0;
    enqueue(self, deadline);
    if (threads_ != nullptr) threads_->look_at_descriptors({});
    if (self.code == nullptr) {
      const Running guard{*this};
      while (take_turn() != &self) {
      }
    } else if (self.leader == nullptr || !keeps_turn(self)) {
      self.code->suspend();
    }
    if (!spinning) quiet_since_ = now_;
  }

  void wake(Actor& actor, Duration when) {
    idle_polls_ = 0;
    quiet_since_ = now_;
    if (when >= actor.due || actor.cancelled) return;
    dequeue(actor);
    enqueue(actor, when);
  }

  void descriptors_changed() {
    if (threads_ != nullptr) threads_->look_at_descriptors({});
  }

  /// The actor is unwound from the wait that it is in, or from its next. Its threads end there.
  void cancel(Actor& actor) {
    cancel_threads(actor);
    cancel_one(actor);
  }
  void cancel_threads(const Actor& leader) {
    if (leader.threads == 0) return;
    for (Actor& actor : actors_) {
      if (actor.leader == &leader) cancel_one(actor);
    }
  }

  /// An empty poll, by code whose polls have been empty for `idle_for`. It costs a quantum, which
  /// grows with the wait: a long timeout then takes few polls, and a deadline that the code checks
  /// for itself is overshot by a sixteenth at most.
  void spin(Duration idle_for, std::string_view waiting_for = "a poll to find something") {
    block(end_of_spin(idle_for), waiting_for, true);
  }

  /// When code that spins should look again. Changing threads is slow, so theirs grows faster.
  Duration end_of_spin(Duration idle_for) {
    const bool pending = events_ != nullptr && events_->next_event() != forever;
    const Duration longest = std::chrono::milliseconds{pending ? 100 : 1};
    const bool threaded = current_->has_threads();
    idle_polls_ = pending ? 0 : idle_polls_ + (threaded ? 8 : 1);
    return now() + std::clamp(threaded ? (now_ - quiet_since_) / 4 : idle_for / 16, quantum,
                              now_ < watched_until_ ? std::min(watch_step_, longest) : longest);
  }

  /// For that long, all code that spins looks several times, however long it has been idle.
  void let_pollers_look(Duration span) {
    const Duration step = std::max(span / 4, quantum);
    const bool covered = now_ < watched_until_ && watch_step_ <= step;
    watched_until_ = std::max(watched_until_, now_ + span);
    if (covered) return;
    watch_step_ = step;
    const auto hasten = [&](Actor& actor) {
      if (actor.spinning && actor.due != forever) wake(actor, now_ + step);
    };
    hasten(outside_);
    std::ranges::for_each(actors_, hasten);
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
    const Running guard{*this};
    if (thread_ != nullptr) claim();
    dequeue(outside_);
    for (Actor& actor : actors_) actor.cancelled = true;
    // An actor waits for its threads to end.
    for (const bool threads : {true, false}) {
      for (auto next = actors_.begin(); next != actors_.end();) {
        if (const auto actor = next++; !threads || actor->leader != nullptr) unwind(actor);
      }
    }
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

  struct Running {
    explicit Running(Scheduler& owner) : scheduler(owner) { scheduler.running_ = true; }
    Running(const Running&) = delete;
    Running& operator=(const Running&) = delete;
    ~Running() {
      scheduler.running_ = false;
      scheduler.thread_ = thread;
    }

    Scheduler& scheduler;
    const void* thread = scheduler.thread_;
  };

  [[nodiscard, gnu::cold, gnu::noinline]] Duration real_now() const {
    return std::chrono::steady_clock::now() - start_;
  }

  void cancel_one(Actor& actor) {
    if (&actor != current_) wake(actor, now());
    actor.cancelled = true;
  }

  [[gnu::noinline]] void check_for_end(const Actor& self, bool spinning) {
    // A destructor that waits while unwinding must not be thrown out of.
    const bool may_throw = std::uncaught_exceptions() == 0;
    if (self.code == nullptr) {
      if (may_throw) rethrow_deferred();
    } else if (self.cancelled) {
      if (threads_ != nullptr) threads_->end_threads();
      if (may_throw) throw Cancelled{};
    } else if (self.leader != nullptr && !spinning) {
      pthread_testcancel();
    }
  }

  /// Spares two changes of thread where the caller would be next anyway.
  bool keeps_turn(Actor& self) {
    if (first_due_ > time_limit_ || idle_polls_ >= idle_poll_limit) return false;
    current_ = &outside_;
    if (events_ != nullptr) events_->fire_due();
    const bool next = &first_in_line() == &self;
    if (next) advance_to(self.due);
    if (next) dequeue(self);
    current_ = &self;
    ++turns_;
    return next;
  }

  static bool is_over(const Actor& actor) { return actor.abandoned || actor.code->finished(); }

  void unwind(std::list<Actor>::iterator actor) {
    constexpr int turns_to_unwind = 1000;
    for (int turn = 0; turn < turns_to_unwind && !is_over(*actor); ++turn) {
      dequeue(*actor);
      resume(*actor);
    }
    dequeue(*actor);
    remove(actor);
  }

  /// Lists of waiters may still point to one that was not unwound to its end.
  void remove(std::list<Actor>::iterator actor) {
    --(actor->leader != nullptr ? actor->leader->threads : leaders_);
    const bool whole = actor->code->finished() && (!actor->cancelled || actor->leader == nullptr);
    if (is_over(*actor)) actor->code.reset();
    if (whole) {
      actors_.erase(actor);
    } else {
      graveyard_.splice(graveyard_.end(), actors_, actor);
    }
  }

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
    const void* const own_thread = thread_;
    ++turns_;
    actor.code->resume();
    thread_ = own_thread;
    current_ = &outside_;
  }

  /// Fires events until an actor is due, and runs it. Returns it only if it is the code outside.
  Actor* take_turn() {
    if (events_ != nullptr) events_->fire_due();
    if (first_due_ == forever || only_spinning()) give_up_unless_woken();
    Actor& actor = first_in_line();
    advance_to(actor.due);
    dequeue(actor);
    if (&actor == &outside_) return &outside_;
    run_turn(actor);
    return nullptr;
  }

  [[gnu::noinline]] void run_turn(Actor& actor) {
    resume(actor);
    if (is_over(actor)) {
      remove(std::ranges::find(actors_, &actor, [](const Actor& other) { return &other; }));
      descriptors_changed();
    }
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

  [[gnu::noinline]] void give_up_unless_woken() {
    // The kernel may still be carrying something over loopback.
    if (threads_ == nullptr || !threads_->look_at_descriptors(std::chrono::milliseconds{10}))
      give_up("deadlock: nothing more can happen");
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
    if (actors_.empty() || outside_.threads != 0)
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
  Actor outside_{.name = "the caller"};
  Actor* current_ = &outside_;
  std::list<Actor> actors_;
  std::list<Actor> graveyard_;
  int leaders_ = 0;  // Those of `actors_` that are not threads.
  std::set<Actor*, Earlier> queue_;
  Duration first_due_ = forever;
  std::uint64_t spawned_ = 0;
  std::uint64_t idle_polls_ = 0;
  std::uint64_t turns_ = 0;
  Duration quiet_since_{};  // Since then, all have only spun.
  Duration watched_until_{};
  Duration watch_step_{};
  bool running_ = false;
  const void* thread_ = nullptr;  // Null allows any.
  ThreadSupport* threads_ = nullptr;
  std::exception_ptr failure_;
  std::exception_ptr deferred_;
};

}  // namespace verbsim::detail
