#pragma once

#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>
#include <verbsim/inject/rules/rule_flag.hpp>
#include "exec/rule_limits.hpp"
#include "live/doorbells.hpp"
#include "live/rules.hpp"

namespace verbsim::control {

using detail::model::Cause;

/// Changes the rules of a running fabric. It throws std::exception.
class Control {
 public:
  Control(detail::File fabric, const exec::RunSettings& settings)
      : settings_(settings), journal_(checked(std::move(fabric), settings)) {}

  [[nodiscard]] const live::Journal& journal() const { return journal_; }
  [[nodiscard]] const exec::RunSettings& settings() const { return settings_; }

  Cause inject(const std::string& text) {
    const detail::RuleSpec rule = detail::parse_rule(text);
    exec::check_rule_for_a_command(rule, settings_.host_count());
    const live::RuleContext context =
        settings_.context_for(live::Record::Type::injected, live::steady_now());
    if (detail::is_incident(rule.kind) && !context.has_the_port_of(rule)) {
      throw std::invalid_argument(fmt::format(
          "no host has {}adapter {}", rule.port ? fmt::format("port {} of ", *rule.port) : "",
          rule.adapter.value_or(0)));
    }
    const live::Record entry = live::entry_for(journal_, rule, context);
    spread(journal_.append(entry));
    return entry.id;
  }

  /// With no id, all that were injected.
  void clear(std::optional<Cause> id) {
    if (id) find(*id);
    std::uint64_t entries = 0;
    for (const auto& [number, rule] : live::list_rules(journal_)) {
      const bool chosen = id ? number == *id : rule.entry.type == live::Record::Type::injected;
      if (chosen && rule.cleared_at == forever)
        entries = journal_.append({live::Record::Type::end, rule.entry.kind, number});
    }
    spread(entries);
  }

  live::ListedRule find(Cause id) const {  // NOLINT(modernize-use-nodiscard): it also checks.
    auto rule = live::list_rules(journal_).extract(id);
    if (rule.empty()) throw std::invalid_argument(fmt::format("there is no rule {}", id));
    return rule.mapped();
  }

  /// The processes that had not applied the latest change when the wait for them ended.
  std::vector<std::string> laggards;

 private:
  static detail::File checked(detail::File fabric, const exec::RunSettings& settings) {
    if (!settings.simulated()) {
      throw std::runtime_error(
          fmt::format("rules can be changed only on the simulator, and {} is a real device",
                      settings.device.view()));
    }
    struct stat status{};
    if (fstat(fabric.fd(), &status) != 0 || status.st_uid != geteuid())
      throw std::runtime_error("only the user who started a run may control it");
    return fabric;
  }

  /// Such a process applies the journal as soon as it runs again.
  static bool is_stopped(pid_t process) {
    std::string status;
    std::getline(std::ifstream{fmt::format("/proc/{}/stat", process)}, status, '\0');
    const std::string state = status.substr(status.rfind(')') + 1, 2);
    return state == " T" || state == " t";
  }

  void spread(std::uint64_t entries) {
    using namespace std::chrono_literals;
    live::ring_all(journal_, entries);
    const Duration deadline = live::steady_now() + 10s;
    laggards.clear();
    for (const int host : live::files_of_slots(journal_)) {
      live::SlotTable{journal_, host}.each([&](const live::Slot& slot, live::SlotId id) {
        for (Duration nap = 50us; slot.applied < entries && journal_.is_locked(id.lock());
             nap = std::min<Duration>(nap * 3 / 2, 5ms)) {
          if (nap > 1ms && is_stopped(slot.pid)) break;
          if (live::steady_now() > deadline) {
            laggards.push_back(fmt::format("{} (pid {})", slot.program(), slot.pid.load()));
            break;
          }
          std::this_thread::sleep_for(nap);
        }
      });
    }
  }

  const exec::RunSettings& settings_;
  live::Journal journal_;
};

}  // namespace verbsim::control
