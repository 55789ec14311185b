#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <verbsim/core/detail/printable.hpp>
#include <verbsim/scenario/detail/profile_file.hpp>
#include "report/profile_writer.hpp"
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
      return stream_under(report, "A SEND finds no receive posted.", "after = 10\n",
                          "status = \"RNR_RETRY_EXC_ERR\"\n");
    case Kind::queue_full: return full_queue(report);
    case Kind::cq_overrun:
      return stream_under(report, "A completion finds its CQ full.", "after = 10\n",
                          "event = \"CQ_ERR\"\n");
    case Kind::remote_access: return stale_rkey(report);
    case Kind::local_protection:
      if (call == "ibv_reg_mr") {
        return refused_call(call, report, report.errno_or(EFAULT),
                            "A fault refuses the memory as the log's adapter did.");
      }
      return stream_under(
          report, "A request carries a stale lkey.", "after = 10\n",
          report.adapter.checks_keys_when_posting
              ? "errno = \"EINVAL\"\n"
              : fmt::format("status = \"{}\"\n", name(report.adapter.bad_send_key.value)));
    case Kind::invalid_transition:
      return stream_under(
          report,
          "A fault refuses the step from INIT to RTR, where the peer's address is looked up.",
          fmt::format("errno = \"{}\"\n", report.errno_or(EINVAL)), "call = \"ibv_modify_qp\"\n");
    case Kind::cm_failure: return cm_failure(report);
    case Kind::resource_limit:
      return refused_call(
          call.empty() ? "ibv_create_qp" : call, report,
          &report.explanation == &explanations::out_of_files ? report.errno_or(EMFILE) : "ENOMEM",
          "A fault refuses the first such object. Give it a limit to let that many through.");
    case Kind::port_down:
      return stream_under(report, "The port is down for longer than the retries last.",
                          "after = 10\nduration = \"10s\"\n", "event = \"PORT_ERR\"\n");
    case Kind::gid_change:
      return stream_under(
          report,
          "The address in use is removed and added again. On RoCE it returns at another index.",
          "after = 10\n", "event = \"GID_CHANGE\"\n");
    case Kind::device_fatal: {
      Script script =
          stream_under(report, "The adapter fails, and nothing made from it works again.",
                       "after = 10\n", "event = \"DEVICE_FATAL\"\n");
      script.with_recovery = "error = \"lost its adapter\"\n";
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

inline std::string scenario_text(const Verdict& verdict, const Findings& log,
                                 const NamedProfile& adapter) {
  const LogDiagnosis& diagnosis = verdict.diagnoses.front();
  const Finding& finding = *diagnosis.evidence.front();
  const std::string_view kind = name(diagnosis.explanation->kind);
  const Script script = script_for({*diagnosis.explanation, finding, log, adapter.profile});
  std::string text = fmt::format("# Written by verbsim explain, from line {} of a log:\n#   {}\n",
                                 finding.first_line, printable(finding.quote));
  for (const std::string& note : diagnosis.notes) text += fmt::format("# {}\n", note);
  for (const LogDiagnosis& other : verdict.diagnoses) {
    if (other.part == Part::candidate)
      text += fmt::format("# The log would also fit {}.\n", name(other.explanation->kind));
  }
  text += fmt::format("# {}\n# Remedy: {}\nformat = 1\ntitle = {}\n", script.how,
                      diagnosis.explanation->remedy,
                      quoted_text(fmt::format("{}: {}", kind, symptom_text(finding))));
  if (!script.steps.empty())
    text += fmt::format("\nstep = [\n  {{ {} }},\n]\n", fmt::join(script.steps, " },\n  { "));
  text += fmt::format("\n[fabric]\nprofile = {}  # {}\n", quoted_text(adapter.reference),
                      adapter.origin);
  if (!script.workload.empty()) text += "\n[workload]\n" + script.workload;
  if (!script.fault.empty()) text += "\n[[fault]]\n" + script.fault;
  text += fmt::format("\n[expect{}]\ndiagnosis = \"{}\"\n{}",
                      script.steps.empty() ? ".without_recovery" : "", kind, script.expected);
  if (!script.with_recovery.empty()) text += "\n[expect.with_recovery]\n" + script.with_recovery;
  return text;
}

}  // namespace verbsim::detail::log
