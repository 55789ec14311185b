#pragma once

#include <sched.h>

#include <chrono>
#include <cstddef>
#include <verbsim/core/units.hpp>
#include "wire/run_clock.hpp"

namespace verbsim::detail::shared {

/// A stream's next packets come sooner than a doorbell would wake the adapter's thread, so the
/// thread stays awake for them, as a driver does under NAPI.
class Streaming {
 public:
  [[nodiscard]] bool is_on(Duration now) const { return now < until_; }

  void go_on(Duration now, Duration span) { until_ = now + span; }

  /// For each look at the links. On a core that it shares with the sender, the thread preempts that
  /// sender at every doorbell, so a stream builds up no batch, and shows only as a run of
  /// doorbells.
  bool is_stream(std::size_t found, Duration now) {
    constexpr std::size_t smallest_batch = 8;
    constexpr unsigned shortest_run = 16;
    const bool goes_on = found != 0 && is_on(now);
    wakes_ = found != 0 && !goes_on ? wakes_ + 1 : 0;
    return found >= smallest_batch || (now >= yields_from_ && (goes_on || wakes_ >= shortest_run));
  }

  /// For a thread that has caught up with the stream.
  void hang_back(RunClock& clock) {
    using namespace std::chrono_literals;
    const Duration start = clock.now();
    const bool yields = start >= yields_from_;
    if (yields) sched_yield();
    Duration now = clock.now();
    // A thread that never yields has had the core, and only a sleeper can preempt such a one.
    if (yields && now - start > 1500us) yields_from_ = now + 100ms;
    // A reader at a stream's heels takes each cache line away while it is being written.
    while (now < start + 3us) now = clock.now();
  }

 private:
  Duration until_{};
  Duration yields_from_{};
  unsigned wakes_ = 0;
};

}  // namespace verbsim::detail::shared
