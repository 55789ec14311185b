// How many runs a second a sweep and a search make of a 100-message test.
#include <benchmark/benchmark.h>

#include "search/transport_body.hpp"

namespace {

using namespace verbsim;

void explore(benchmark::State& state, Exploration (*strategy)(TestBody, ExploreOptions)) {
  const detail::Workload workload{.messages = 100, .size = 1024};
  double runs = 0;
  while (state.KeepRunning()) {
    const Exploration found =
        strategy([&](Testbed& testbed) { support::run_workload(testbed, workload); }, {});
    if (!found.defects.empty()) state.SkipWithError(found.text().c_str());
    runs += static_cast<double>(found.runs);
  }
  state.counters["runs"] = {runs, benchmark::Counter::kIsRate};
}

BENCHMARK_CAPTURE(explore, sweep, sweep)->Unit(benchmark::kMillisecond)->UseRealTime();
BENCHMARK_CAPTURE(explore, search, search)->Unit(benchmark::kMillisecond)->UseRealTime();

}  // namespace
