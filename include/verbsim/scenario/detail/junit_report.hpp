#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>
#include <vector>
#include <verbsim/core/detail/printable.hpp>
#include <verbsim/scenario/detail/text_report.hpp>
#include <verbsim/scenario/detail/verdict.hpp>

namespace verbsim::detail {

/// For text that is already printable, as XML has no way to hold control characters.
inline std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    switch (c) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += c;
    }
  }
  return escaped;
}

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
  const auto attribute = [](std::string_view text) { return xml_text(printable(text)); };
  std::string cases;
  double seconds = 0;
  for (const ScenarioResult& result : results) {
    seconds += result.wall_time.count();
    cases += fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n",
                         attribute(result.scenario->file), attribute(result.scenario->title),
                         result.wall_time.count());
    if (result.verdict != Verdict::passed) {
      cases += fmt::format("      <{} message=\"{}\"/>\n",
                           result.verdict == Verdict::failed ? "failure" : "skipped",
                           attribute(first_complaint(result)));
    }
    cases += fmt::format("      <system-out>{}</system-out>\n    </testcase>\n",
                         xml_text(TextReport{result}.text()));
  }
  const std::string totals = fmt::format(
      R"(name="verbsim" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}")",
      results.size(), count(results, Verdict::failed), count(results, Verdict::skipped), seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {0}>\n  <testsuite {0}>\n{1}  "
      "</testsuite>\n</testsuites>\n",
      totals, cases);
}

}  // namespace verbsim::detail
