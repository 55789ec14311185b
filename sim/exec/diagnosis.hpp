// What can be said of a command's run from its text.
#pragma once

#include <sys/wait.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/diagnose/detail/log/log_reader.hpp>
#include <verbsim/diagnose/detail/log/ranking.hpp>
#include <verbsim/diagnose/diagnosis.hpp>

#include "exec/shell_words.hpp"
#include "exec/summary.hpp"
#include "record/page.hpp"

namespace verbsim::exec {

inline std::optional<Diagnosis> diagnose_text(std::string_view text) {
  detail::log::LogReader reader;
  reader.feed(text);
  const detail::log::Findings log = std::move(reader).finish();
  const detail::log::Verdict verdict = explain(log);
  if (verdict.diagnoses.empty()) return std::nullopt;
  const detail::log::LogDiagnosis& first = verdict.diagnoses.front();
  return Diagnosis{first.explanation->kind,
                   {.what = {}, .where = first.evidence.front()->quote},
                   causes_of(*first.explanation),
                   std::string{first.explanation->remedy}};
}

inline std::string_view end_of(std::string_view output) {
  return output.substr(output.size() - std::min<std::size_t>(output.size(), 2 * KiB));
}

inline record::Heading heading_for(const std::vector<std::string>& command, int status,
                                   const Summary& summary) {
  constexpr std::size_t lines_shown = 8;
  record::Heading heading{shell_line(command),
                          WIFSIGNALED(status) ? signal_name(WTERMSIG(status))
                                              : fmt::format("exit {}", WEXITSTATUS(status)),
                          status == 0 && summary.all_rules_fired && !summary.found_misuse,
                          diagnose_text(summary.reasons)};
  for (std::size_t i = 0; i < std::min(summary.lines.size(), lines_shown); ++i)
    heading.facts.emplace_back("Summary", summary.lines[i]);
  return heading;
}

}  // namespace verbsim::exec
