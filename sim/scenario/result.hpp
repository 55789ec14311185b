#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <range/v3/view/enumerate.hpp>
#include <string>
#include <string_view>
#include <vector>
#include "scenario/expectations.hpp"
#include "scenario/observation.hpp"
#include "steps/run_steps.hpp"

// Runs a whole scenario, and judges it.
namespace verbsim::detail {

struct RunResult {
  RunKind kind{};
  Observation seen{};
  std::vector<Check> checks{};

  [[nodiscard]] std::string_view name() const { return run_name(kind); }
  [[nodiscard]] bool passed() const { return std::ranges::all_of(checks, &Check::passed); }
};

/// Whether a scenario met its expectations.
enum class Status : std::uint8_t { passed, failed, skipped };

struct ScenarioResult {
  const Scenario* scenario = nullptr;
  std::uint64_t seed = 0;
  Status status = Status::passed;
  /// Why it was skipped, or could not run on this device.
  std::string obstacle{};
  std::vector<RunResult> runs{};
  std::chrono::duration<double> wall_time{};
};

inline std::size_t count(const std::vector<ScenarioResult>& results, Status status) {
  return static_cast<std::size_t>(std::ranges::count(results, status, &ScenarioResult::status));
}

/// A rule must fire in every run, except one that another failure ended first. Then it is enough
/// that it fired in the other run.
inline void check_faults_fired(const Scenario& scenario, std::vector<RunResult>& runs) {
  for (const auto [i, rule] : ranges::views::enumerate(scenario.faults)) {
    const auto fired = [index = i](const RunResult& run) {
      return run.seen.faults[index].fired > 0;
    };
    const bool ever = std::ranges::any_of(runs, fired);
    for (RunResult& run : runs) {
      if (rule.optional || fired(run) || (ever && !run.seen.error.empty())) continue;
      if (run.kind == RunKind::steps &&
          run.seen.steps_done + run.seen.steps_skipped < scenario.steps.size())
        continue;
      const ibv_qp_type type = scenario.workload.endpoint.qp_type;
      const bool needs_rc =
          rule.kind == Kind::retry_exceeded && (type == IBV_QPT_UC || type == IBV_QPT_UD);
      run.checks.push_back({"fault", run.seen.faults[i].rule + " fires",
                            needs_rc ? "it never fired; only RC has retries" : "it never fired",
                            false});
    }
  }
}

inline RunResult perform(const Scenario& scenario, const PlannedRun& plan,
                         const RunOptions& options) {
  RunResult run{plan.kind};
  if (plan.kind == RunKind::steps) {
    run.seen = run_steps(scenario, options, run.checks);
  } else if (plan.kind == RunKind::command) {
    run.seen = options.run_command(scenario);
  } else {
    run.seen = observe(scenario, plan.kind == RunKind::with_recovery, options);
  }
  if (options.tap != nullptr) options.tap->end_run();
  // The rest would only repeat that the steps were cut short.
  if (!run.passed()) return run;
  for (const Expectation& expected : plan.expectations)
    run.checks.push_back(compare(expected, run.seen));
  if (plan.kind == RunKind::command && !run.seen.error.empty())
    run.checks.push_back({"command", "a sound run", run.seen.error, false});
  if (run.seen.tally.wrong != 0) {
    run.checks.push_back({"messages", "each once, in order and intact",
                          fmt::format("{} were not", run.seen.tally.wrong), false});
  }
  return run;
}

/// Throws Error if the device is not there.
inline ScenarioResult run_scenario(const Scenario& scenario, const RunOptions& options) {
  ScenarioResult result{&scenario, seed_for(scenario, options)};
  if (options.device != "sim" && !scenario.simulator_only.empty()) {
    result.status = Status::skipped;
    result.obstacle = scenario.simulator_only;
    return result;
  }
  const auto start = std::chrono::steady_clock::now();
  try {
    for (const PlannedRun& plan : scenario.runs)
      result.runs.push_back(perform(scenario, plan, options));
    check_faults_fired(scenario, result.runs);
  } catch (const CannotInject& refusal) {
    result.obstacle = fmt::format("{} cannot honour a fault: {}", options.device, refusal.what());
  }
  if (!result.obstacle.empty() || !std::ranges::all_of(result.runs, &RunResult::passed))
    result.status = Status::failed;
  result.wall_time = std::chrono::steady_clock::now() - start;
  return result;
}

}  // namespace verbsim::detail
