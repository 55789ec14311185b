#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/printable.hpp>
#include <verbsim/scenario/detail/profile_file.hpp>
#include "reproduction/scenario_toml.hpp"
#include "reproduction/setting_up.hpp"
#include "reproduction/traffic.hpp"

namespace verbsim::detail::log {

// From a log's first diagnosis to a scenario file that reproduces it.

inline Script script_for(const Report& report) {
  const std::string_view call = report.call();
  switch (report.explanation.kind) {
    case Kind::unsupported_qp: return unsupported(report);
    case Kind::memlock: return over_memlock(report);
    case Kind::retry_exceeded: return no_ack(report);
    case Kind::length_error: return too_long(report);
    case Kind::descriptor_exhaustion: return out_of_descriptors(report);
    case Kind::rnr_retry_exceeded:
      return stream_under(report, "A SEND finds no receive posted.",
                          {status_of(IBV_WC_RNR_RETRY_EXC_ERR)});
    case Kind::queue_full: return full_queue(report);
    case Kind::cq_overrun:
      return stream_under(report, "A completion finds its CQ full.", {{"event", "CQ_ERR"}});
    case Kind::remote_access: return stale_rkey(report);
    case Kind::local_protection:
      if (call == "ibv_reg_mr") {
        return refused_call(call, report, report.errno_or(EFAULT),
                            "A fault refuses the memory as the log's adapter did.");
      }
      return stream_under(
          report, "A request carries a stale lkey.",
          {report.adapter.checks_keys_when_posting ? Expectation{"errno", "EINVAL"}
                                                   : status_of(report.adapter.bad_send_key)});
    case Kind::invalid_transition:
      return stream_under(
          report,
          "A fault refuses the step from INIT to RTR, where the peer's address is looked up.",
          {{"call", "ibv_modify_qp"}}, {.error = report.errno_or(EINVAL)});
    case Kind::cm_failure: return cm_failure(report);
    case Kind::resource_limit:
      return refused_call(
          call.empty() ? "ibv_create_qp" : call, report,
          &report.explanation == &explanations::out_of_files ? report.errno_or(EMFILE) : ENOMEM,
          "A fault refuses the first such object. Give it a limit to let that many through.");
    case Kind::port_down:
      return stream_under(report, "The port is down for longer than the retries last.",
                          {{"event", "PORT_ERR"}},
                          {.after = 10, .duration = std::chrono::seconds{10}});
    case Kind::gid_change:
      return stream_under(
          report,
          "The address in use is removed and added again. On RoCE it returns at another index.",
          {{"event", "GID_CHANGE"}});
    case Kind::device_fatal: {
      Script script =
          stream_under(report, "The adapter fails, and nothing made from it works again.",
                       {{"event", "DEVICE_FATAL"}});
      script.with_recovery = {{"error", "lost its adapter"}};
      return script;
    }
    default: return only_flushes();
  }
}

/// The built-in model that the log names, or whose part number it shows.
inline std::optional<std::string_view> adapter_in(const Findings& log) {
  for (const Profile& known : built_in_profiles()) {
    if (log.part_id == known.part_id.value && known.part_id != 0U) return known.name;
  }
  if (log.adapter) return adapter_words.at(*log.adapter).profile;
  const bool routes_by_gid = std::ranges::any_of(log.list, [](const Finding& finding) {
    return finding.number(Label::gid_index) ||
           (finding.what.role == Role::event && finding.what.value == IBV_EVENT_GID_CHANGE);
  });
  return routes_by_gid ? std::optional<std::string_view>{"connectx-6-roce"} : std::nullopt;
}

/// The adapter, and how the file is to name it.
struct NamedProfile {
  Profile profile;
  std::string reference;
  std::string_view origin;
};

inline Scenario scenario_from(Script script, Kind diagnosis) {
  Scenario scenario;
  const RunKind first_run = script.steps.empty() ? RunKind::without_recovery : RunKind::steps;
  scenario.steps = std::move(script.steps);
  scenario.workload = std::move(script.workload);
  if (script.fault) scenario.faults.push_back(std::move(*script.fault));
  scenario.faults_at_start = scenario.faults.size();
  script.expected.insert(script.expected.begin(), {"diagnosis", std::string{name(diagnosis)}});
  scenario.runs.push_back({first_run, std::move(script.expected)});
  if (!script.with_recovery.empty())
    scenario.runs.push_back({RunKind::with_recovery, std::move(script.with_recovery)});
  return scenario;
}

inline std::string scenario_text(const Analysis& analysis, const Findings& log,
                                 const NamedProfile& adapter) {
  const LogDiagnosis& diagnosis = analysis.diagnoses.front();
  const Finding& finding = *diagnosis.evidence.front();
  const Kind kind = diagnosis.explanation->kind;
  const Script script = script_for({*diagnosis.explanation, finding, log, adapter.profile});
  std::string text = fmt::format("# Written by verbsim explain, from line {} of a log:\n#   {}\n",
                                 finding.first_line, printable(finding.quote));
  for (const std::string& note : diagnosis.notes) text += fmt::format("# {}\n", note);
  for (const LogDiagnosis& other : analysis.diagnoses) {
    if (other.part == Part::candidate)
      text += fmt::format("# The log would also fit {}.\n", name(other.explanation->kind));
  }
  text += fmt::format("# {}\n# Profile: {}\n# Remedy: {}\n", script.how, adapter.origin,
                      diagnosis.explanation->remedy);
  Scenario scenario = scenario_from(script, kind);
  scenario.title = fmt::format("{}: {}", name(kind), symptom_text(finding));
  scenario.profile_as_given = adapter.reference;
  return text + scenario_toml(scenario);
}

}  // namespace verbsim::detail::log
