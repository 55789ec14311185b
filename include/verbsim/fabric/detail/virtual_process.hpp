#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/simulated_manager.hpp>
#include <verbsim/device/simulated_backend.hpp>
#include <verbsim/fabric/detail/scheduler.hpp>
#include <verbsim/fabric/detail/switch.hpp>

namespace verbsim::detail {

/// A process on the in-process wire, whose waits pass in virtual time.
class VirtualProcess final : public sim::SimulatedBackend {
 public:
  VirtualProcess(std::shared_ptr<Switch> network, int host, bool has_descriptors = false)
      : SimulatedBackend(*network->cluster(), Host{host}, has_descriptors),
        network_(std::move(network)),
        scheduler_(network_->scheduler()),
        host_(host),
        manager_(*this, network_->node(host).handshake) {}
  VirtualProcess(const VirtualProcess&) = delete;
  VirtualProcess& operator=(const VirtualProcess&) = delete;
  ~VirtualProcess() override {  // NOLINT(bugprone-exception-escape): a QP's state fits its type.
    manager_.close_all();
    close_all();
  }

  ConnectionManager* connection_manager() override { return &manager_; }

  bool await_events(int /*fd*/, const std::function<bool()>& has_events,
                    Duration deadline) override {
    if (has_events()) return true;
    if (deadline <= now()) {
      yield();
    } else {
      const Waiting waiting{*this, nullptr};
      scheduler_.block(deadline, "an rdma_cm event");
    }
    return true;
  }

  Duration now() override { return scheduler_.now(); }

  Readable wait(const WaitFor& what, Duration deadline) override {
    if (!satisfied(what)) {
      if (deadline <= now()) {
        yield();
      } else {
        empty_polls_ = 0;
        const Waiting waiting{*this, &what};
        scheduler_.block(deadline, describe(what));
      }
    }
    if (what.completion != nullptr) woken_ = false;
    return readable(what);
  }

  void wait_for_any(std::span<Watched> sources, Duration deadline) override {
    if (mark_ready(sources)) return;
    if (deadline <= now()) {
      yield();
    } else {
      const Waiting waiting{*this, nullptr};
      scheduler_.block(deadline, "a source of its WaitSet");
    }
    mark_ready(sources);
  }

  /// For a process whose code has been cut off, and may never destroy what it made.
  void release_descriptors() {
    manager_.close_all();
    close_signals();
  }

  void wake() override {
    woken_ = true;
    notify();
  }

  [[gnu::hot, gnu::flatten]] void yield() override {
    // A short burst of polls stays cheap, so that "poll a few times, expect nothing" sees no
    // timeout.
    constexpr std::uint64_t polls_before_idle = 1000;
    if (empty_polls_++ == 0) idle_since_ = now();
    const Waiting waiting{*this, nullptr};
    scheduler_.spin(empty_polls_ < polls_before_idle ? Duration{} : now() - idle_since_);
  }

 private:
  /// Lists the running actor as a waiter. With no condition, any notice wakes it.
  struct Waiting {
    Waiting(VirtualProcess& owner, const WaitFor* condition)
        : process(owner), actor(&owner.scheduler_.current()) {
      owner.scheduler_.check_thread();
      process.waiters_.emplace_back(actor, condition);
    }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() {
      std::erase_if(process.waiters_, [this](const Waiter& one) { return one.first == actor; });
    }

    VirtualProcess& process;
    Actor* actor;
  };
  // By value, as a thread that is ended leaves its entry behind.
  using Waiter = std::pair<Actor*, const WaitFor*>;

  sim::Adapter& enter() override {
    scheduler_.check_thread();
    return network_->node(host_).adapter;
  }
  void leave() override { network_->watch_timers(host_); }

  int poll(sim::Cq& cq, int wanted, ibv_wc* into) override {
    scheduler_.check_thread();
    if (cq.entries.empty()) yield();
    return sim::poll(cq, wanted, into);
  }

  void await_notice(std::string_view waiting_for) override {
    const Waiting waiting{*this, nullptr};
    scheduler_.block(forever, waiting_for);
    enter();
  }

  void notify() override {
    empty_polls_ = 0;
    if (!waiters_.empty()) wake_waiters();
  }

  [[gnu::noinline]] void wake_waiters() {
    // Completions that come close together are then handled in one turn.
    constexpr Duration wake_latency{1000};
    for (const auto& [actor, what] : waiters_) {
      if (!actor->cancelled && (what == nullptr || satisfied(*what)))
        scheduler_.wake(*actor, now() + wake_latency);
    }
  }

  void signalled() override { scheduler_.descriptors_changed(); }

  static bool mark_ready(std::span<Watched> sources) {
    for (Watched& source : sources) {
      const Readable found = readable({.event = source.event, .channel = source.channel});
      source.ready = found.event || found.channel ||
                     (source.cm != nullptr && !sim::as<sim::CmChannel>(source.cm).events.empty());
    }
    return std::ranges::any_of(sources, &Watched::ready);
  }

  [[nodiscard]] bool satisfied(const WaitFor& what) const {
    const Readable ready = readable(what);
    return ready.event || ready.channel ||
           (what.completion != nullptr &&
            (woken_ || !sim::as<sim::Cq>(what.completion).entries.empty()));
  }

  static std::string_view describe(const WaitFor& what) {
    if (what.completion != nullptr) return "a completion";
    if (what.channel != nullptr) return "a completion channel";
    return what.event != nullptr ? "an asynchronous event" : "time to pass";
  }

  std::shared_ptr<Switch> network_;
  Scheduler& scheduler_;
  int host_;
  sim::SimulatedManager manager_;
  std::vector<Waiter> waiters_;
  std::uint64_t empty_polls_ = 0;
  Duration idle_since_{};
  bool woken_ = false;
};

}  // namespace verbsim::detail
