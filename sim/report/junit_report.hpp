#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>
#include "report/junit_document.hpp"
#include "report/text_report.hpp"
#include "scenario/result.hpp"

namespace verbsim::detail {

inline std::string first_complaint(const ScenarioResult& result) {
  for (const RunResult& run : result.runs) {
    for (const Check& check : run.checks) {
      if (!check.passed) return fmt::format("{}: {}", run.name(), mismatch_text(check));
    }
  }
  return result.obstacle;
}

/// One test case for each scenario.
inline std::string junit_report(const std::vector<ScenarioResult>& results) {
  std::vector<JunitCase> cases;
  cases.reserve(results.size());
  for (const ScenarioResult& result : results) {
    cases.push_back({result.scenario->file, result.scenario->title, result.wall_time.count(),
                     result.status == Status::failed, result.status == Status::skipped,
                     first_complaint(result), TextReport{result}.text()});
  }
  return junit_document(cases);
}

}  // namespace verbsim::detail
