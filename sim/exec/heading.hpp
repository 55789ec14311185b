// The top of the page that --html writes for a command.
#pragma once

#include <sys/wait.h>

#include <algorithm>
#include <string>
#include <vector>

#include "exec/diagnosis.hpp"
#include "exec/shell_words.hpp"
#include "exec/summary.hpp"
#include "record/page.hpp"

namespace verbsim::exec {

inline record::Heading heading_for(const std::vector<std::string>& command, int status,
                                   const Summary& summary) {
  constexpr std::size_t lines_shown = 8;
  record::Heading heading{
      shell_line(command),
      WIFSIGNALED(status) ? signal_name(WTERMSIG(status))
                          : fmt::format("exit {}", WEXITSTATUS(status)),
      status == 0 && summary.all_rules_fired && !summary.lack_of_traffic && !summary.found_misuse,
      diagnose_text(summary.reasons)};
  for (std::size_t i = 0; i < std::min(summary.lines.size(), lines_shown); ++i)
    heading.facts.emplace_back("Summary", summary.lines[i]);
  return heading;
}

}  // namespace verbsim::exec
