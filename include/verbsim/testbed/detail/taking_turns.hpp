#pragma once

#include <algorithm>
#include <chrono>
#include <memory>
#include <span>
#include <utility>
#include <verbsim/fabric/detail/scheduler.hpp>
#include <verbsim/verbs/system_backend.hpp>

namespace verbsim::detail {

/// A real device for actors. They still run one at a time, so a test needs no locks on any device.
class TakingTurns final : public SystemBackend {
 public:
  explicit TakingTurns(std::shared_ptr<Scheduler> scheduler) : scheduler_(std::move(scheduler)) {}

  Duration now() override { return scheduler_->now(); }

  Readable wait(const WaitFor& what, Duration deadline) override {
    using namespace std::chrono_literals;
    if (what.completion != nullptr) {
      yield();
    } else if (what.event == nullptr && what.channel == nullptr && what.file < 0) {
      scheduler_->block(deadline, "time to pass");
    } else if (const Readable ready = readable(what, {});
               !ready.event && !ready.channel && !ready.file) {
      scheduler_->block(std::max(now(), std::min(deadline, now() + 200us)), "an event");
    }
    return readable(what, {});
  }

  void wait_for_any(std::span<Watched> sources, Duration deadline) override {
    using namespace std::chrono_literals;
    SystemBackend::wait_for_any(sources, {});
    if (std::ranges::any_of(sources, &Watched::ready)) return;
    scheduler_->block(std::max(now(), std::min(deadline, now() + 200us)),
                      "a source of its WaitSet");
    SystemBackend::wait_for_any(sources, {});
  }

  void yield() override { scheduler_->block(now(), "a completion"); }

 private:
  std::shared_ptr<Scheduler> scheduler_;
};

}  // namespace verbsim::detail
