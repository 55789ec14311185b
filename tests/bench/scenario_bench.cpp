#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <chrono>
#include <string>
#include <verbsim/scenario/detail/scenario_file.hpp>
#include <verbsim/scenario/detail/verdict.hpp>

namespace {

using namespace verbsim;

/// Reads a scenario, and does both of its runs. `of_goal` is the share of its time goal that it
/// took.
void scenario(benchmark::State& state, const std::string& name, double goal_seconds) {
  const auto start = std::chrono::steady_clock::now();
  for ([[maybe_unused]] const auto iteration : state) {
    const detail::Scenario loaded = detail::load_scenario(VERBSIM_SCENARIOS "/" + name + ".toml");
    if (detail::run_scenario(loaded, {}).verdict != detail::Verdict::passed)
      state.SkipWithError("the scenario failed");
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
  state.counters["of_goal"] = took.count() / static_cast<double>(state.iterations()) / goal_seconds;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MiB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

void in_real_time(benchmark::internal::Benchmark* row) {
  row->Unit(benchmark::kMillisecond)->UseRealTime();
}

BENCHMARK_CAPTURE(scenario, unsupported_qp, "unsupported-qp", 0.05)->Apply(in_real_time);
BENCHMARK_CAPTURE(scenario, memlock, "memlock", 0.05)->Apply(in_real_time);
BENCHMARK_CAPTURE(scenario, retry_exceeded, "retry-exceeded", 0.05)->Apply(in_real_time);
BENCHMARK_CAPTURE(scenario, length_error, "length-error", 0.05)->Apply(in_real_time);
// The largest comes last, since peak memory is the whole process's.
BENCHMARK_CAPTURE(scenario, exhaustion, "descriptor-exhaustion", 10.0)->Apply(in_real_time);

}  // namespace

BENCHMARK_MAIN();
