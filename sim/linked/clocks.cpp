// On the simulator, C code's clocks show virtual time, so that its own timeouts work.
#include <sys/time.h>
#include <ctime>
#include <verbsim/core/detail/below_seam.hpp>
#include <verbsim/testbed/detail/c_routing.hpp>

#include <algorithm>
#include "c_api/interpose.hpp"

using verbsim::Duration;
using verbsim::detail::CRouting;

VERBSIM_INTERPOSE(int, clock_gettime, clockid_t clock, timespec* reading) {
  // Without it, a loop that only reads the clock would never end.
  constexpr Duration cost_of_reading{20};
  const int result = VERBSIM_NEXT(clock_gettime)(clock, reading);
  CRouting* routing = CRouting::current();
  const bool counts_cpu =
      clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
  if (result != 0 || routing == nullptr || !routing->virtual_time || counts_cpu ||
      verbsim::detail::BelowSeam::now())
    return result;
  // A thread may be waiting for another in a loop that only reads the clock.
  constexpr std::int64_t reads_a_turn = 64;
  if (routing->threads && routing->clock_reads % reads_a_turn == reads_a_turn - 1)
    routing->threads->after_clock_reads();
  // An allocator may read the clock in turn.
  const verbsim::detail::BelowSeam once;
  const Duration passed = routing->scheduler->now() + cost_of_reading * ++routing->clock_reads;
  const Duration real = verbsim::detail::span_of(*reading);
  const Duration shown =
      routing->clock_origins.try_emplace(clock, real - std::min(real, passed)).first->second +
      passed;
  *reading = verbsim::detail::to_timespec(shown);
  return 0;
}

VERBSIM_INTERPOSE(int, gettimeofday, timeval* reading, void* zone) {
  const int result = VERBSIM_NEXT(gettimeofday)(reading, zone);
  timespec now{};
  if (reading != nullptr && CRouting::current() != nullptr &&
      own_clock_gettime(CLOCK_REALTIME, &now) == 0) {
    *reading = {now.tv_sec, now.tv_nsec / 1000};
  }
  return result;
}

VERBSIM_INTERPOSE(std::time_t, time, std::time_t* reading) {
  timespec now{};
  own_clock_gettime(CLOCK_REALTIME, &now);
  if (reading != nullptr) *reading = now.tv_sec;
  return now.tv_sec;
}
