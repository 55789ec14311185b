#include "cli/run_command.hpp"

#include <fmt/format.h>

#include <unistd.h>
#include <algorithm>
#include <array>
#include <filesystem>
#include <iterator>
#include <stdexcept>
#include <verbsim/core/detail/printable.hpp>
#include "exec/observed_command.hpp"
#include "io/messages.hpp"
#include "report/json_report.hpp"
#include "report/junit_report.hpp"
#include "report/text_report.hpp"
#include "scenario/result.hpp"
#include "scenario/scenario_file.hpp"

namespace verbsim::cli {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> scenario_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (!fs::is_directory(path)) {
      files.push_back(path);
      continue;
    }
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator{path}) {
      const bool hidden = entry.path().filename().string().starts_with('.');
      if (!hidden && !entry.is_directory() &&
          detail::folded(entry.path().extension().string()) == ".toml" &&
          detail::folded(entry.path().stem().extension().string()) != ".profile") {
        found.push_back(entry.path());
      }
    }
    if (found.empty())
      throw std::runtime_error(fmt::format("{}: there is no .toml file in this folder", path));
    std::ranges::sort(found);
    files.insert(files.end(), found.begin(), found.end());
  }
  return files;
}

/// Reports every bad file, and returns nothing if there was one.
std::optional<std::vector<detail::Scenario>> load_all(const std::vector<std::string>& files) {
  std::vector<detail::Scenario> scenarios;
  for (const std::string& file : files) {
    try {
      scenarios.push_back(detail::load_scenario(file));
    } catch (const detail::BadFile& error) {
      io::complain(error.what());
    }
  }
  return scenarios.size() == files.size() ? std::optional{std::move(scenarios)} : std::nullopt;
}

/// Whatever may name a file that must not be overwritten.
std::vector<std::string> inputs_of(const std::vector<detail::Scenario>& scenarios) {
  std::vector<std::string> inputs;
  for (const detail::Scenario& scenario : scenarios) {
    const fs::path folder = fs::path{scenario.file}.parent_path();
    inputs.insert(inputs.end(), {scenario.file, folder / scenario.profile_as_given});
    for (const std::string& word : scenario.command.words) inputs.push_back(folder / word);
  }
  return inputs;
}

std::string with_coloured_status(const detail::ScenarioResult& result, std::string text) {
  if (isatty(STDOUT_FILENO) == 0 || !exec::variable("NO_COLOR").empty() ||
      exec::variable("TERM") == "dumb")
    return text;
  constexpr std::array green_red_yellow{32, 31, 33};
  const std::size_t end = text.find(' ');
  return fmt::format("\033[{}m{}\033[0m{}",
                     green_red_yellow.at(static_cast<std::size_t>(result.status)),
                     text.substr(0, end), text.substr(end));
}

record::Heading heading_for(const detail::ScenarioResult& result, const detail::RunResult& run) {
  const detail::Observation& seen = run.seen;
  std::string name{run.name()};
  std::ranges::replace(name, '_', ' ');
  record::Heading heading{fmt::format("{} ({})", result.scenario->title, name),
                          run.passed() ? "as expected" : "not as expected", run.passed(),
                          seen.diagnosis};
  for (const detail::Check& check : run.checks) {
    if (!check.passed) heading.facts.emplace_back("Mismatch", mismatch_text(check));
  }
  for (const detail::FaultRecord& fault : seen.faults)
    heading.facts.emplace_back("Fault", fault_text(fault));
  heading.facts.emplace_back("Result", result_text(run));
  heading.facts.emplace_back("Scenario", fmt::format("{} ({}, seed {})", result.scenario->file,
                                                     result.scenario->profile.name, result.seed));
  heading.output = exec::end_of(seen.output);
  return heading;
}

}  // namespace

int run(const RunArguments& arguments) {
  const std::vector<std::string> files = scenario_files(arguments.paths);
  const auto scenarios = load_all(files);
  if (!scenarios) return io::exit_bad_input;
  if (arguments.device != "sim")
    static_cast<void>(Device{{arguments.device, arguments.port, arguments.gid_index}});
  std::vector<std::string> taken = inputs_of(*scenarios);
  std::optional<io::OutputFile> junit;
  if (arguments.junit) junit.emplace("--junit", *arguments.junit, taken);
  taken.push_back(arguments.junit.value_or(""));
  record::Recording recording{arguments.pcap, arguments.html, taken};
  const detail::RunOptions options{.device = arguments.device,
                                   .seed = arguments.seed,
                                   .port = arguments.port,
                                   .gid_index = arguments.gid_index,
                                   .keep_trace = arguments.trace,
                                   .tap = recording.wanted() ? &recording : nullptr,
                                   .run_command = [&](const detail::Scenario& scenario) {
                                     return exec::observe_command(scenario, arguments.device,
                                                                  arguments.seed, recording);
                                   }};

  constexpr std::size_t widest_name = 56;
  const std::size_t name_width =
      std::min(std::ranges::max(files, {}, &std::string::size).size(), widest_name);
  std::vector<detail::ScenarioResult> results;
  for (const detail::Scenario& scenario : *scenarios) {
    const detail::ScenarioResult& result =
        results.emplace_back(detail::run_scenario(scenario, options));
    const bool in_full = files.size() == 1 || arguments.verbose || arguments.trace ||
                         result.status == detail::Status::failed;
    if (!arguments.json) {
      io::print(with_coloured_status(result, in_full ? detail::TextReport{result}.text() + '\n'
                                                     : detail::line_text(result, name_width)));
    }
    std::vector<record::Heading> headings;
    std::ranges::transform(result.runs, std::back_inserter(headings),
                           [&](const detail::RunResult& one) { return heading_for(result, one); });
    recording.head(headings);
  }
  io::print(arguments.json ? detail::json_report(results, options) : detail::summary_text(results));
  if (junit) junit->write(detail::junit_report(results));

  if (count(results, detail::Status::skipped) == results.size()) {
    io::complain("every scenario was skipped, so nothing was tested");
    return io::exit_mismatch;
  }
  return count(results, detail::Status::failed) == 0 ? io::exit_as_expected : io::exit_mismatch;
}

}  // namespace verbsim::cli
