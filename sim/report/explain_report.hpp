#pragma once

#include <fmt/format.h>
#include <string>
#include <string_view>
#include <verbsim/core/detail/printable.hpp>
#include "log/checks.hpp"
#include "log/ranking.hpp"
#include "report/json_report.hpp"

namespace verbsim::detail::log {

// What `verbsim explain` prints.

inline std::string evidence_text(const Finding& finding) {
  const std::string repeats = finding.times == 1 ? ""
                                                 : fmt::format(" ({} times, the last on line {})",
                                                               finding.times, finding.last_line);
  return fmt::format("  line {}: {}{}\n    | {}\n", finding.first_line, symptom_text(finding),
                     repeats, printable(finding.quote));
}

inline std::string analysis_text(const Analysis& analysis) {
  std::string text;
  const auto section = [&](std::string_view heading, std::string_view bullet, const auto& items) {
    if (!items.empty()) text += fmt::format("  {}:\n", heading);
    for (const auto& item : items) text += fmt::format("    {} {}\n", bullet, item);
  };
  if (!analysis.diagnoses.empty() && !analysis.settled())
    text += "The log does not settle the cause.\n\n";
  for (const LogDiagnosis& diagnosis : analysis.diagnoses) {
    const Explanation& explanation = *diagnosis.explanation;
    const bool likeliest = diagnosis.part == Part::cause && !analysis.settled();
    text += fmt::format("{} ({})\n", name(explanation.kind),
                        likeliest ? "likeliest" : part_name(diagnosis.part));
    for (const Finding* finding : diagnosis.evidence) text += evidence_text(*finding);
    section("Note", "-", diagnosis.notes);
    if (diagnosis.part != Part::aftermath) {
      section("Causes, the likeliest first", "-", causes_of(explanation));
      section("Check", "$", checks_for(explanation.kind));
      text += fmt::format("  Remedy: {}\n", explanation.remedy);
    }
    text += '\n';
  }
  if (!analysis.unexplained.empty()) text += "Of no known kind\n";
  for (const Finding* finding : analysis.unexplained) text += evidence_text(*finding);
  return text;
}

inline std::string analysis_json(const Analysis& analysis, const Findings& log) {
  const auto evidence = [](const Finding* finding) {
    return Json{{"symptom", symptom_text(*finding)},
                {"line", finding->first_line},
                {"last_line", finding->last_line},
                {"times", finding->times},
                {"text", finding->quote}};
  };
  const auto diagnosis = [&](const LogDiagnosis& one) {
    const Explanation& explanation = *one.explanation;
    return Json{{"kind", name(explanation.kind)},
                {"role", part_name(one.part)},
                {"evidence", json_list(one.evidence, evidence)},
                {"notes", one.notes},
                {"causes", causes_of(explanation)},
                {"checks", checks_for(explanation.kind)},
                {"remedy", explanation.remedy}};
  };
  const Json report{{"diagnoses", json_list(analysis.diagnoses, diagnosis)},
                    {"settled", analysis.settled()},
                    {"unexplained", json_list(analysis.unexplained, evidence)},
                    {"lines", log.lines}};
  // Only ASCII, so that no control character of the log reaches a terminal.
  return report.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace verbsim::detail::log
