// What `verbsim exec` says when its command has ended.
#pragma once

#include <verbsim/inject/detail/rule_flag.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include "exec/identity.hpp"
#include "exec/roster.hpp"
#include "exec/session.hpp"

namespace verbsim::exec {

struct Summary {
  std::vector<std::string> lines;
  std::string reasons;                 // Those of the lines that say what went wrong, and why.
  std::optional<std::string> warning;  // Also one of the lines.
  bool all_rules_fired = true;
  bool found_misuse = false;
};

inline std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", count, count == 1 ? one : many);
}

inline void add_traffic(const RunSettings& settings, const Ledger& ledger, Summary& summary) {
  const Profile profile = settings.profile.view();
  std::string device = fmt::format("{} (simulated {})", profile.device_name, profile.name);
  if (!settings.simulated()) {
    device = settings.device.view();
    if (settings.has_profile) device += fmt::format(" (passing for {})", profile.name);
  }
  if (ledger.processes == 0) {
    summary.warning = summary.lines.emplace_back("warning: the command never opened " + device);
    return;
  }
  std::uint64_t traffic = 0;
  for (const Ledger::Counter& counter : ledger.traffic) traffic += counter.value;
  summary.lines.push_back(fmt::format("{} carried {} for {}", device,
                                      settings.simulated()
                                          ? counted(traffic, "packet", "packets")
                                          : counted(traffic, "send request", "send requests"),
                                      counted(ledger.processes, "process", "processes")));
  if (traffic == 0) {
    summary.warning = summary.lines.emplace_back(
        "warning: the command opened the device, but sent nothing through it");
  }
}

inline void add_rule(const RunSettings& settings, const Ledger::Rule& rule,
                     const detail::RuleSpec& spec, Summary& summary) {
  std::string outcome = fmt::format("fired {} ({})", counted(rule.fired, "time", "times"),
                                    rule.emulated ? "emulated" : "caused");
  if (rule.fired == 0) {
    // Where each rank has a `verbsim exec` of its own, all are given the same rules.
    const auto chosen = as_rank(spec.process.value_or(""));
    const bool has_peers = settings.shares_fabric || !settings.simulated();
    const bool for_another =
        has_peers && !rule.armed && chosen && own_rank() && chosen != own_rank();
    outcome = for_another ? "is for another rank" : "never fired";
    summary.all_rules_fired &= spec.optional || for_another;
  }
  summary.lines.push_back(fmt::format("the fault {} {}", detail::rule_text(spec), outcome));
}

inline void add_reasons(const Reasons& reasons, std::string_view prefix, Summary& summary) {
  for (const Reasons::Entry& reason : reasons.entries) {
    if (!reason.written) continue;
    summary.lines.push_back(fmt::format(
        "{}{}{}", prefix, reason.first.view(),
        reason.count > 1 ? fmt::format(" (and {} more like it)", reason.count - 1) : ""));
  }
  if (reasons.left_out != 0)
    summary.lines.push_back(fmt::format("  and {} more", reasons.left_out.load()));
}

inline std::string signal_name(int number) {
  const char* known = sigabbrev_np(number);
  return known != nullptr ? fmt::format("SIG{}", known) : fmt::format("signal {}", number);
}

/// A script may hide these from the exit status.
inline void add_crashes(const Roster& roster, Summary& summary) {
  for (const Member& member : roster.members()) {
    if (member.crashed_with == 0) continue;
    const std::vector<Frame> frames = frames_of(member.stack);
    summary.lines.push_back(fmt::format("{} crashed with {}{}", member.name.view(),
                                        signal_name(member.crashed_with),
                                        frames.empty() ? "" : " at " + frames.front().text()));
  }
}

inline Summary summarise(const Session& session, const std::vector<detail::RuleSpec>& rules) {
  const Ledger& ledger = session.ledger();
  Summary summary;
  add_traffic(session.settings(), ledger, summary);
  for (std::size_t i = 0; i < rules.size(); ++i)
    add_rule(session.settings(), ledger.rules.at(i), rules[i], summary);
  const std::size_t first_reason = summary.lines.size();
  add_reasons(ledger.reasons, "  ", summary);
  summary.reasons = fmt::to_string(fmt::join(std::span{summary.lines}.subspan(first_reason), "\n"));
  add_reasons(ledger.misuse, "misuse, ", summary);
  if (const Roster* roster = session.roster()) add_crashes(*roster, summary);
  summary.found_misuse = ledger.misuse.entries.front().count != 0;
  return summary;
}

}  // namespace verbsim::exec
