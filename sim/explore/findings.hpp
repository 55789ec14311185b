#pragma once

#include <algorithm>
#include <cstddef>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/addressof.hpp>
#include <range/v3/view/chunk_by.hpp>
#include <range/v3/view/filter.hpp>
#include <range/v3/view/transform.hpp>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "exec/shell_words.hpp"
#include "explore/arguments.hpp"
#include "explore/symbols.hpp"
#include "explore/trial.hpp"

namespace verbsim::exploring {

/// A trial, in the terms of its program's source.
struct Result {
  const Trial* trial = nullptr;
  std::vector<Location> site;     // The call, and then its callers.
  std::vector<Location> culprit;  // Where it crashed or hung.
  std::string replay;

  [[nodiscard]] Verdict verdict() const { return trial->outcome.verdict; }
  [[nodiscard]] Location call_site() const { return site.empty() ? Location{} : site.front(); }
  [[nodiscard]] std::string site_text() const {
    if (!trial->rule) return "the clean run";
    return site.empty() ? trial->call : trial->call + " in " + call_site().text();
  }
};

/// The runs at one call site that had one verdict. The first stands for them.
using Finding = std::vector<const Result*>;

inline std::string replay_line(const Arguments& arguments, const Trial& trial) {
  const exec::Arguments& given = arguments.exec;
  std::vector<std::string> words{arguments.program, "exec", "--check"};
  const auto add = [&](const char* flag, const std::optional<std::string>& value) {
    if (value) words.insert(words.end(), {flag, *value});
  };
  if (given.device != "sim") add("--device", given.device);
  add("--profile", given.profile);
  add("--scenario", given.scenario);
  add("--fabric", given.fabric);
  add("--adapters", given.adapters);
  add("--hosts", given.hosts);
  add("--direct-verbs", given.direct_verbs);
  add("--time-scale", given.time_scale);
  if (given.seed) add("--seed", std::to_string(*given.seed));
  for (const std::string& fault : given.faults) add("--fault", fault);
  if (trial.rule) add("--fault", trial.fault());
  words.emplace_back("--");
  words.insert(words.end(), given.command.begin(), given.command.end());
  return exec::shell_line(words);
}

/// In the order of the source, whatever order they ended in.
inline std::vector<Result> results_of(const Arguments& arguments,
                                      const std::vector<Trial>& trials) {
  std::set<exec::Frame> frames;
  for (const Trial& trial : trials) {
    frames.insert(trial.frames.begin(), trial.frames.end());
    for (const exec::Frame& frame : exec::frames_of(trial.outcome.stack)) frames.insert(frame);
  }
  const Symbols symbols{frames};
  const auto result_of = [&](const Trial& trial) {
    return Result{&trial, symbols.locate(trial.frames),
                  symbols.locate(exec::frames_of(trial.outcome.stack)),
                  replay_line(arguments, trial)};
  };
  auto results = trials | ranges::views::transform(result_of) | ranges::to<std::vector>;
  std::ranges::sort(results, {}, [](const Result& result) {
    const Location site = result.call_site();
    return std::tuple{site.file, site.line, result.site_text(), result.verdict(),
                      result.trial->fault()};
  });
  return results;
}

inline std::vector<Finding> findings_in(const std::vector<Result>& results) {
  namespace views = ranges::views;
  const auto is_bad = [](const Result* result) { return is_finding(result->verdict()); };
  const auto alike = [](const Result* one, const Result* other) {
    return one->site_text() == other->site_text() && one->verdict() == other->verdict();
  };
  return results | views::addressof | views::filter(is_bad) | views::chunk_by(alike) |
         ranges::to<std::vector<Finding>>;
}

inline std::ptrdiff_t count_of(const std::vector<Result>& results, Verdict verdict) {
  return std::ranges::count(results, verdict, &Result::verdict);
}

}  // namespace verbsim::exploring
