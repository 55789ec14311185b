#pragma once

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <verbsim/check/misuse.hpp>
#include <verbsim/device/executor.hpp>

#include "exec/captured_child.hpp"
#include "exec/diagnosis.hpp"
#include "exec/session.hpp"
#include "exec/summary.hpp"
#include "explore/trial.hpp"

namespace verbsim::exploring {

using Clock = std::chrono::steady_clock;

/// What a run is measured against.
struct Standard {
  Duration overdue = forever;  // From then on it has probably hung, and makes way for others.
  Duration limit = forever;
  Clock::time_point end_of_budget = Clock::time_point::max();
  // What the clean run had too.
  std::ptrdiff_t failing_processes = 0;
  std::map<std::uint64_t, std::uint64_t> misuse{};  // Counts, by likeness.
};

/// One run of the command, and the verdict on it.
class Attempt {
 public:
  /// Throws std::exception.
  Attempt(const cli::ExecArguments& arguments, exec::Plan plan, const Trial& trial,
          const Standard& standard, const exec::Extras& extras)
      : trial_(trial),
        standard_(standard),
        plan_(with_rule(std::move(plan), trial)),
        session_(plan_, arguments.fabric, extras),
        roster_(*session_.roster()) {
    run_ = exec::capture(
        arguments.command, detail::most_output, [this] { prepare(); },
        [this](Duration spent) { return may_go_on(spent); });
    outcome_.elapsed = Clock::now() - session_.settings().start;
    outcome_.output.assign(exec::end_of(run_.output));
    outcome_.verdict = judge();
    if (outcome_.verdict != Verdict::crash && outcome_.verdict != Verdict::not_run && !reached())
      outcome_.verdict = Verdict::not_reached;
  }

  [[nodiscard]] const Outcome& outcome() const { return outcome_; }
  [[nodiscard]] const exec::Session& session() const { return session_; }
  [[nodiscard]] bool exited_with_0() const { return run_.status == 0; }
  [[nodiscard]] exec::Summary summary() const { return exec::summarise(session_, plan_.rules()); }

  [[nodiscard]] std::ptrdiff_t failing_processes() const {
    return std::ranges::count_if(roster_.members(),
                                 [](const exec::Member& one) { return one.exit_status != 0; });
  }

 private:
  static exec::Plan with_rule(exec::Plan plan, const Trial& trial) {
    if (trial.rule) plan.add(*trial.rule);
    return plan;
  }

  void prepare() const {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    // A sanitizer's report would else pass for a clean failure.
    exec::set_variable("ASAN_OPTIONS", fmt::format("abort_on_error=1:detect_leaks=0:{}",
                                                   exec::variable("ASAN_OPTIONS")));
    session_.enter();
  }

  bool may_go_on(Duration spent) {
    if (spent >= standard_.limit) {
      find_hung_process();
      return false;
    }
    out_of_budget_ = Clock::now() >= standard_.end_of_budget;
    if (spent < standard_.overdue || Clock::now() < next_look_) return !out_of_budget_;
    next_look_ = Clock::now() + std::chrono::milliseconds{100};
    for (const exec::Member& member : roster_.members()) {
      if (const auto pid = member.alive()) setpriority(PRIO_PROCESS, static_cast<id_t>(*pid), 10);
    }
    deserted_ = only_servers_are_left();
    return !deserted_ && !out_of_budget_;
  }

  /// A server is right to wait for a client, though its only one has failed before calling.
  [[nodiscard]] bool only_servers_are_left() const {
    bool any = false;
    for (const exec::Member& member : roster_.members()) {
      if (!member.alive()) continue;
      const bool waits = member.server == exec::Member::Server::unvisited;
      if (member.struck || (member.uses_verbs && !waits)) return false;
      any |= waits;
    }
    return any && std::ranges::any_of(roster_.members(), &exec::Member::struck);
  }

  void find_hung_process() {
    for (const exec::Member& member : roster_.members()) {
      if (member.uses_verbs && member.alive() && (hung_ == nullptr || member.struck))
        hung_ = &member;
    }
    const auto pid = hung_ != nullptr ? hung_->alive() : std::nullopt;
    if (!pid) return;
    kill(*pid, exec::Roster::stack_signal());
    for (int naps = 0; naps < 100 && !hung_->has_stack; ++naps)
      std::this_thread::sleep_for(std::chrono::milliseconds{5});
  }

  [[nodiscard]] std::string describe(const exec::Member& member) const {
    const bool alone = std::ranges::count_if(roster_.members(), &exec::Member::uses_verbs) == 1;
    if (alone || !trial_.rule) return std::string{member.name.view()};
    return fmt::format("{} ({})", member.name.view(),
                       member.struck ? "which had the fault" : "its peer");
  }

  Verdict conclude(Verdict verdict, std::string_view detail,
                   const exec::Member* culprit = nullptr) {
    outcome_.detail.assign(detail);
    if (culprit != nullptr && culprit->has_stack) outcome_.stack = culprit->stack;
    return verdict;
  }

  /// Shells and launchers add 128 to the signal that ended their child.
  [[nodiscard]] int signal_in_status() const {
    const int status = run_.status.value_or(0);
    return WIFSIGNALED(status) ? WTERMSIG(status) : std::max(WEXITSTATUS(status) - 128, 0);
  }

  Verdict judge() {
    for (const exec::Member& member : roster_.members()) {
      if (member.crashed_with == 0) continue;
      return conclude(
          Verdict::crash,
          fmt::format("{} died of {}", describe(member), exec::signal_name(member.crashed_with)),
          &member);
    }
    if (out_of_budget_) return conclude(Verdict::not_run, "the budget ran out");
    if (deserted_)
      return conclude(Verdict::failed_cleanly, "its server was left waiting for a client");
    if (!run_.status) return judge_hang();
    const int signal = signal_in_status();
    // One that returns -117 from main has not crashed.
    const bool chosen = std::ranges::any_of(roster_.members(), [&](const exec::Member& one) {
      return one.exit_status == 128 + signal;
    });
    constexpr std::array crashes{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
    if (std::ranges::count(crashes, signal) != 0 && !chosen)
      return conclude(Verdict::crash, "the command died of " + exec::signal_name(signal));
    if (signal == SIGALRM && !chosen)
      return conclude(Verdict::hang, "the command's own alarm ended it");
    return judge_ending();
  }

  Verdict judge_hang() {
    if (run_.printed_too_much) {
      return conclude(Verdict::hang,
                      "it printed more than " + detail::size_text(detail::most_output));
    }
    return conclude(Verdict::hang,
                    fmt::format("{} had not ended after {}",
                                hung_ != nullptr ? describe(*hung_) : "the command",
                                detail::duration_text(standard_.limit)),
                    hung_);
  }

  Verdict judge_ending() {
    const exec::Reasons::Entry* misuse = nullptr;
    for (const exec::Reasons::Entry& entry : session_.ledger().misuse.entries) {
      const auto known = standard_.misuse.find(entry.likeness);
      if (!entry.written || (known != standard_.misuse.end() && entry.count <= known->second))
        continue;
      const bool counts = exited_with_0() && any_succeeded(entry.reporters);
      if (counts && misuse == nullptr) misuse = &entry;
      // Only the checker's help let this run end.
      if (!counts && entry.first.view().starts_with(name(Misuse::unacknowledged_events)))
        return conclude(Verdict::hang, entry.first.view());
    }
    if (misuse != nullptr) return conclude(Verdict::misuse, misuse->first.view());
    if (!exited_with_0()) {
      return conclude(Verdict::failed_cleanly,
                      WIFSIGNALED(*run_.status)
                          ? "it was ended by " + exec::signal_name(signal_in_status())
                          : fmt::format("it exited with {}", WEXITSTATUS(*run_.status)));
    }
    if (trial_.rule && failing_processes() > standard_.failing_processes)
      return conclude(Verdict::failed_cleanly, "one of its processes failed");
    return Verdict::survived;
  }

  /// A process that gives up may leave its objects to the kernel.
  [[nodiscard]] bool any_succeeded(std::uint64_t reporters) const {
    const auto members = roster_.members();
    for (std::size_t i = 0; i < members.size(); ++i) {
      if ((reporters >> i % 64 & 1U) != 0 && members[i].exit_status == 0) return true;
    }
    return false;
  }

  [[nodiscard]] bool reached() const {
    if (!trial_.rule || session_.ledger().rules.at(plan_.rules().size() - 1).fired != 0)
      return true;
    // That rule fires when its receive is polled, which a program may never get to.
    return trial_.rule->kind == Kind::length_error &&
           summary().reasons.find(fmt::format("{}0", detail::sim::before_receive_size)) !=
               std::string::npos;
  }

  const Trial& trial_;
  const Standard& standard_;
  exec::Plan plan_;
  exec::Session session_;
  const exec::Roster& roster_;
  exec::Captured run_;
  Outcome outcome_;
  Clock::time_point next_look_{};
  const exec::Member* hung_ = nullptr;
  bool out_of_budget_ = false;
  bool deserted_ = false;
};

}  // namespace verbsim::exploring
