#pragma once

#include <poll.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <system_error>
#include <utility>
#include <verbsim/cm/detail/simulated_manager.hpp>
#include <verbsim/core/detail/thread_guard.hpp>
#include <verbsim/device/simulated_backend.hpp>
#include "wire/blocked_signals.hpp"
#include "wire/busy_polling.hpp"
#include "wire/doorbell_watch.hpp"
#include "wire/run_clock.hpp"
#include "wire/shared_wire.hpp"
#include "wire/streaming.hpp"

namespace verbsim::detail::shared {

/// A process on the shared-memory wire. The adapter makes progress inside the program's polls, and
/// otherwise on a thread that sleeps until a peer rings. It must never be destroyed, as programs
/// make verbs calls until their last instruction.
class RealTimeProcess final : public sim::SimulatedBackend {
 public:
  static constexpr const char* thread_name = "verbsim-adapter";

  /// `mutex` is the injector's too, since each calls into the other.
  RealTimeProcess(WireOptions options, model::Cluster& cluster, TraceLog& trace, ThreadGuard& mutex,
                  RunClock::Clock::time_point start)
      : SimulatedBackend(cluster, Host{options.host}, true),
        mutex_(mutex),
        clock_(start),
        wire_(std::move(options), cluster, trace),
        manager_(*this, wire_.node().handshake) {}

  /// Call it before opening the device. Throws std::system_error.
  void join(File meeting_place) {
    const Turn turn{*this};
    if (wire_.peers() == nullptr) wire_.join(std::move(meeting_place));
    // The program's signals are for its own threads.
    // A fault in `dma_copy` must reach its handler.
    const BlockedSignals blocked{SIGSEGV, SIGBUS};
    const int code = pthread_create(&thread_, nullptr, run_thread, this);
    if (code != 0)
      throw std::system_error(code, std::generic_category(), "starting the adapter's thread");
  }

  /// For changes to the model that come from outside a verbs call.
  void take_turn(const std::function<void()>& action) {
    now();
    const Turn turn{*this};
    action();
  }

  /// After `join`. False if the program has closed the adapter's descriptors.
  bool reaches_the_fabric() { return wire_.peers()->intact(); }

  /// After `join`, at exit. The adapter then makes progress only inside the program's calls.
  void end_thread() {
    stopping_ = true;
    wire_.peers()->wake();
    timespec deadline{};
    clock_gettime(CLOCK_REALTIME, &deadline);
    ++deadline.tv_sec;
    pthread_timedjoin_np(thread_, nullptr, &deadline);
  }

  /// In a forked child, whose copies of its parent's objects then reach nobody.
  void abandon() {
    stop_signalling();
    wire_.abandon();
    contenders_ = 0;
  }

  /// For a front end that gives the program rings. Call it before `join`.
  void watch_doorbells(DoorbellWatch watch) { doorbells_ = std::move(watch); }

  /// During a turn.
  void note_new_ring() {
    doorbells_.note_activity(now());
    has_rings_ = true;
    if (wire_.peers() != nullptr) wire_.peers()->wake();
  }

  /// At exit. Hardware would long since have sent what the program rang or posted last.
  void flush() {
    const Turn turn{*this};
    if (has_rings_) static_cast<void>(doorbells_.serve());
    wire_.flush();
  }

  ConnectionManager* connection_manager() override { return &manager_; }
  Duration now() override { return clock_.now(); }

  Readable wait(const WaitFor& what, Duration deadline) override {
    bool interrupted = false;
    if (what.completion != nullptr) {
      yield();
    } else {
      interrupted = !await({what.event != nullptr ? what.event->async_fd : -1,
                            what.channel != nullptr ? what.channel->fd : -1},
                           deadline);
    }
    const Turn turn{*this};
    Readable ready = readable(what);
    ready.interrupted = interrupted;
    return ready;
  }

  void wait_for_any(std::span<Watched> sources, Duration deadline) override {
    poll_sources(sources, deadline - now());
  }

  bool await_events(int fd, const std::function<bool()>& /*has_events*/,
                    Duration deadline) override {
    return await({fd, -1}, deadline);
  }

  void yield() override {
    const Turn turn{*this};
    wire_.receive(batch);
  }

 private:
  // Small enough that a program reposts its receives about as soon as it would on hardware.
  static constexpr std::size_t batch = 32;
  // Ranks often outnumber cores, and then spinning only keeps the peer from running.
  static constexpr std::uint64_t polls_before_yielding = 64;

  sim::Adapter& enter() override {
    lock();
    ++depth_;
    wire_.node().adapter.set_time(clock_.recent());
    if (wire_.fabric().has_news() && depth_ == 1) [[unlikely]]
      wire_.fabric().catch_up();
    return wire_.node().adapter;
  }

  void leave() override {
    if (depth_ == 1) {
      wire_.finish();
      if (wire_.next_deadline() < thread_wakes_at_ && wire_.peers() != nullptr) {
        thread_wakes_at_ = {};
        wire_.peers()->wake();
      }
    }
    --depth_;
    mutex_.unlock();
  }

  void lock() {
    if (mutex_.try_lock()) return;
    ++contenders_;
    mutex_.lock();
    --contenders_;
  }

  [[gnu::hot, gnu::flatten]] int poll(sim::Cq& cq, int wanted, ibv_wc* into) override {
    if (cq.has_ring) return sim::poll(cq, wanted, into);
    bool idle = false;
    int count = 0;
    {
      const Turn turn{*this};
      polled_ = true;
      if (busy_polling_.pays() && wire_.wrote_last()) busy_poll();
      if (cq.entries.empty() && wire_.receive(batch) != 0) empty_polls_ = 0;
      if (wire_.next_deadline() <= turn->state().now) attend_for_thread();
      count = sim::poll(cq, wanted, into);
      if (count != 0) busy_polling_.poll_found_something(turn->state().now);
      empty_polls_ = count == 0 ? empty_polls_ + 1 : 0;
      idle = count == 0 && (empty_polls_ % polls_before_yielding == 0 || contenders_ > 0);
    }
    if (idle) sched_yield();
    return count;
  }

  /// Attending takes the tokens that would have woken the thread, which may not have run since
  /// they came. It would then sleep through every later timer and doorbell.
  [[gnu::noinline]] void attend_for_thread() {
    wire_.attend();
    if (wire_.peers() != nullptr) wire_.peers()->wake();
  }

  /// Peers need not ring meanwhile.
  [[gnu::noinline]] void busy_poll() {
    if (wire_.peers() == nullptr) return;
    sim::Adapter& adapter = wire_.node().adapter;
    const Duration until = adapter.state().now + BusyPolling::longest;
    wire_.peers()->ask(Attention::never);
    std::size_t found = 0;
    for (std::uint64_t polls = 1; wire_.wrote_last() && contenders_ == 0; ++polls) {
      // Other traffic may need the program to post receives.
      if (found >= batch / 4 || adapter.state().now >= until) {
        busy_polling_.was_in_vain(adapter.state().now);
        break;
      }
      found += wire_.receive(batch / 4);
      wire_.finish();
      if (polls % (4 * polls_before_yielding) != 0) continue;
      sched_yield();
      adapter.set_time(clock_.recent());
    }
    // What came before the doorbell was back has rung none.
    if (!wire_.peers()->ask(asked_) && wire_.receive(batch) >= batch) wire_.peers()->wake();
  }

  /// True if there is nothing to read.
  bool ask(Attention attention) { return wire_.peers()->ask(asked_ = attention); }

  void armed() override {
    last_armed_ = now();
    if (wire_.peers() != nullptr && !ask(Attention::always)) wire_.receive(PacketRing::everything);
  }

  void notify() override {}

  /// Only destroying an object with unacknowledged events comes here, so napping will do.
  void await_notice(std::string_view /*waiting_for*/) override {
    const timespec nap{0, 200'000};
    leave();
    syscall(SYS_nanosleep, &nap, nullptr);
    enter();
  }

  bool await(std::array<int, 2> fds, Duration deadline) {
    if (deadline == forever && (fds[0] < 0) != (fds[1] < 0))
      return ReadySignal::await(std::max(fds[0], fds[1]));
    std::array<pollfd, 2> files{{{fds[0], POLLIN, 0}, {fds[1], POLLIN, 0}}};
    const timespec limit = to_timespec(std::max(deadline - now(), Duration{}));
    return ppoll(files.data(), files.size(), &limit, nullptr) >= 0;
  }

  static void* run_thread(void* self) {
    pthread_setname_np(pthread_self(), thread_name);
    if (DebuggingTools::active != nullptr) DebuggingTools::active->hide();
    for (auto& process = *static_cast<RealTimeProcess*>(self); !process.stopping_;) {
      const Duration pause = process.work();
      if (process.contenders_ > 0) sched_yield();
      if (pause != Duration{} && !process.stopping_) {
        const Peers::Woken woken = process.wire_.peers()->sleep(pause);
        if (woken == Peers::Woken::not_intact) break;
        process.slept_ |= woken == Peers::Woken::by_news;
      }
      if (process.caught_up_) process.streaming_.hang_back(process.clock_);
    }
    if (DebuggingTools::active != nullptr) DebuggingTools::active->reveal();
    return nullptr;
  }

  /// One round of the thread. Returns how long it may sleep.
  Duration work() {
    using namespace std::chrono_literals;
    const Turn turn{*this};
    const Duration time = turn->state().now;
    const std::uint64_t writes = wire_.writes_landed();
    thread_wakes_at_ = {};
    if (std::exchange(slept_, false) || time >= std::min(wire_.next_deadline(), attended_ + 1ms)) {
      wire_.attend();
      attended_ = time;
    }
    if (has_rings_) {
      if (const auto nap = serve_busy_rings(time)) return *nap;
    }
    const std::size_t found = has_rings_ ? 0 : wire_.receive(batch);
    wire_.finish();
    if (wire_.writes_landed() != writes) busy_polling_.thread_landed_a_write(time);
    if (!polled_ && streaming_.is_stream(found, time)) streaming_.go_on(time, 50us);
    caught_up_ = streaming_.is_on(time) && found < batch;
    if (streaming_.is_on(time)) return {};

    // While the program polls, only one-sided operations need us: it may stop, and spin on memory.
    const bool watched = std::exchange(polled_, false) && time > last_armed_ + 100ms && !has_rings_;
    if (!ask(watched ? Attention::for_one_sided : Attention::always) && (!watched || found == 0)) {
      polled_ = watched;
      return {};
    }
    thread_wakes_at_ =
        std::max(time + 1ns, std::min(wire_.next_deadline(), watched ? time + 1ms : forever));
    slept_ = true;
    const Duration nap = has_rings_ ? doorbells_.nap(time) : forever;
    if (thread_wakes_at_ == forever) return nap;
    // Only timers that release packets need to be finer, and SRD's are among those.
    const Duration pause = std::min<Duration>(thread_wakes_at_ - time, 1h);
    return std::min<Duration>(nap, has_srd(turn->state().profile) || wire_.has_put_off_work()
                                       ? pause
                                       : std::chrono::ceil<std::chrono::milliseconds>(pause));
  }

  /// Nothing once they are quiet. Until then the thread looks so often that peers need not ring,
  /// which would cost both a system call and draw their threads onto one core.
  std::optional<Duration> serve_busy_rings(Duration time) {
    if (!std::exchange(wakes_promptly_, true)) DoorbellWatch::wake_promptly();
    doorbells_.choose_core(wire_.peers()->own_number(), wire_.peers()->senders() + 1);
    bool busy = doorbells_.serve();
    const std::size_t found = wire_.receive(batch);
    wire_.finish();
    busy |= doorbells_.serve();
    wire_.finish();
    if (busy || found != 0) doorbells_.note_activity(time);
    const Duration nap = doorbells_.nap(time);
    if (nap > DoorbellWatch::longest_busy_nap) return std::nullopt;
    if (asked_ != Attention::never) ask(Attention::never);
    if (found >= batch / 4) streaming_.go_on(time, std::chrono::microseconds{10});
    return streaming_.is_on(time) ? Duration{} : nap;
  }

  ThreadGuard& mutex_;
  std::atomic<int> contenders_ = 0;
  int depth_ = 0;
  pthread_t thread_{};
  std::atomic<bool> stopping_ = false;
  RunClock clock_;
  SharedWire wire_;
  sim::SimulatedManager manager_;

  bool polled_ = false;  // Since the thread last slept.
  std::uint64_t empty_polls_ = 0;
  Duration last_armed_ = -std::chrono::seconds{1};

  BusyPolling busy_polling_;
  Streaming streaming_;
  DoorbellWatch doorbells_;
  bool has_rings_ = false;
  bool wakes_promptly_ = false;

  Attention asked_ = Attention::always;
  bool slept_ = true;
  bool caught_up_ = false;  // With a stream.
  Duration attended_{};
  Duration thread_wakes_at_{};  // Zero while it is awake.
};

}  // namespace verbsim::detail::shared
