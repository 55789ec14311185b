#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <verbsim/core/units.hpp>

namespace verbsim::detail::shared {

/// A program that writes its own rings makes no call to post, so the adapter's thread must look.
/// Spinning would take a core from the program. The thread naps instead, and the longer the rings
/// have been quiet, the longer it naps.
class DoorbellWatch {
 public:
  static constexpr Duration longest_busy_nap = std::chrono::microseconds{100};

  DoorbellWatch() = default;
  DoorbellWatch(std::function<bool()> serve, std::function<std::size_t()> ring_count)
      : serve_(std::move(serve)), ring_count_(std::move(ring_count)) {}

  /// Posts what has been rung, and writes what has completed. False if there was nothing.
  [[nodiscard]] bool serve() const { return serve_(); }

  void note_activity(Duration now) { active_at_ = now; }

  [[nodiscard]] Duration nap(Duration now) const {
    using namespace std::chrono_literals;
    const auto rings = static_cast<Duration::rep>(ring_count_());
    if (rings == 0) return forever;
    // A shorter nap leaves the program no time between two switches. Each look reads every record.
    const Duration shortest = 20us + rings * 50ns;
    return std::clamp<Duration>((now - active_at_) / 8, shortest, 4ms + rings * 10us);
  }

  /// For the thread itself, which must displace a spinning one as soon as it wakes. Kernels before
  /// 6.12 ignore the time slice, and favour a thread that has slept anyway.
  static void wake_promptly() {
    prctl(PR_SET_TIMERSLACK, 1UL);  // NOLINT(cppcoreguidelines-pro-type-vararg)
    // The kernel's sched_attr, which older C libraries do not declare.
    struct {
      std::uint32_t size, policy;
      std::uint64_t flags;
      std::int32_t nice;
      std::uint32_t priority;
      std::uint64_t slice_ns, deadline, period;
    } attr{};
    if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) != 0 || attr.policy != SCHED_OTHER)
      return;
    attr.slice_ns = 100'000;
    syscall(SYS_sched_setattr, 0, &attr, 0);
    // Otherwise it gets at most half of a core that it shares. This takes CAP_SYS_NICE.
    attr.nice -= 10;
    syscall(SYS_sched_setattr, 0, &attr, 0);
  }

  /// With no core to spare, the kernel tends to put two adapters' threads on one, since they take
  /// turns. They then cannot copy at the same time. So each takes a core by its process's number.
  void choose_core(std::uint32_t process, std::size_t processes) {
    if (has_core_ || processes == std::exchange(processes_, processes)) return;
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    const auto count = static_cast<std::size_t>(CPU_COUNT(&allowed));
    if (processes < count) return;
    for (std::size_t cpu = 0, place = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &allowed) && place++ != process % count) CPU_CLR(cpu, &allowed);
    }
    has_core_ = sched_setaffinity(0, sizeof allowed, &allowed) == 0;
  }

 private:
  std::function<bool()> serve_;
  std::function<std::size_t()> ring_count_;
  Duration active_at_{};
  std::size_t processes_ = 0;
  bool has_core_ = false;
};

}  // namespace verbsim::detail::shared
