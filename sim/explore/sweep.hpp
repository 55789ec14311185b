#pragma once

#include <fmt/format.h>
#include <sched.h>
#include <sys/resource.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <deque>
#include <string>
#include <utility>
#include <vector>

#include "exec/heading.hpp"
#include "explore/attempt.hpp"
#include "explore/progress_bar.hpp"
#include "explore/settings.hpp"
#include "explore/trials.hpp"
#include "explore/workers.hpp"

namespace verbsim::exploring {

/// The clean run, and then a run for each trial.
class Sweep {
 public:
  Sweep(const cli::ExecArguments& arguments, const exec::Plan& plan, const Settings& settings)
      : arguments_(arguments), plan_(plan), settings_(settings) {
    if (settings.budget != forever) standard.end_of_budget = Clock::now() + settings.budget;
  }

  /// False if there is nothing to explore; `notes` then says why.
  bool run() {
    const ProgressBar progress;
    progress.say("the clean run");
    if (!run_clean()) return false;
    choose_jobs();
    run_trials(progress);
    return true;
  }

  /// Runs a trial once more, alone, and records it.
  record::Heading record(const Trial& trial, record::Recording& recording) const {
    Standard unhurried = standard;
    unhurried.end_of_budget = Clock::time_point::max();
    const Attempt attempt{arguments_, plan_, trial, unhurried, {.recording = &recording}};
    attempt.session().hand_over_events();
    recording.end_run();
    const Outcome& outcome = attempt.outcome();
    record::Heading heading = exec::heading_for(arguments_.command, 0, attempt.summary());
    heading.verdict = verdict_name(outcome.verdict);
    heading.good = !is_finding(outcome.verdict);
    if (!outcome.detail.view().empty())
      heading.facts.emplace(heading.facts.begin(), "Verdict", outcome.detail.view());
    heading.output = outcome.output.view();
    return heading;
  }

  Trial clean;
  Standard standard;
  std::vector<Trial> done;
  std::vector<std::string> notes;

 private:
  static Duration childrens_cpu_time() {
    rusage usage{};
    getrusage(RUSAGE_CHILDREN, &usage);
    return std::chrono::seconds{usage.ru_utime.tv_sec + usage.ru_stime.tv_sec} +
           std::chrono::microseconds{usage.ru_utime.tv_usec + usage.ru_stime.tv_usec};
  }

  bool run_clean() {
    using namespace std::chrono_literals;
    standard.limit = settings_.timeout.value_or(10min);
    const Attempt attempt{arguments_, plan_, clean, standard, {.surveys = true}};
    cpu_time_ = childrens_cpu_time();
    clean.outcome = attempt.outcome();
    const exec::Session& session = attempt.session();
    if (!attempt.exited_with_0() || clean.outcome.verdict == Verdict::crash) {
      notes = attempt.summary().lines;
      notes.push_back(fmt::format("the clean run failed, so nothing was explored: {}",
                                  clean.outcome.detail.view()));
      return false;
    }
    std::vector<Trial> trials = TrialList{*session.places(), *session.roster()}.take();
    if (trials.empty()) {
      notes.emplace_back("the clean run made no verbs call, so there is nothing to explore");
      return false;
    }
    for (Trial& trial : trials) {
      if (trial.identity % settings_.shards == settings_.shard)
        waiting_.push_back(std::move(trial));
    }
    if (clean.outcome.verdict == Verdict::misuse && settings_.shard == 1 % settings_.shards)
      done.push_back(clean);
    note_gaps(attempt);
    set_standard(attempt);
    return true;
  }

  void note_gaps(const Attempt& attempt) {
    if (const auto warning = attempt.summary().warning) notes.push_back(*warning);
    const exec::Places& places = *attempt.session().places();
    const exec::Roster& roster = *attempt.session().roster();
    if (places.count > places.slots.size() || roster.count > roster.slots.size()) {
      notes.push_back(
          fmt::format("warning: only the first {} call sites and {} processes are explored",
                      places.slots.size(), roster.slots.size()));
    }
  }

  void set_standard(const Attempt& attempt) {
    using namespace std::chrono_literals;
    const Duration usual = clean.outcome.elapsed;
    // A real device takes its time over retries.
    standard.limit = settings_.timeout.value_or(5 * usual + (plan_.simulated() ? 5s : 30s));
    standard.overdue = usual + usual / 2 + 300ms;
    standard.failing_processes = attempt.failing_processes();
    for (const exec::Reasons::Entry& entry : attempt.session().ledger().misuse.entries)
      standard.misuse[entry.likeness] = entry.count;
  }

  void choose_jobs() {
    cpu_set_t cores{};
    sched_getaffinity(0, sizeof cores, &cores);
    // Commands that start a server mostly sleep, so more of them fit than there are cores.
    const auto fitting =
        CPU_COUNT(&cores) *
        std::min<std::int64_t>(clean.outcome.elapsed / (cpu_time_ + Duration{1}), 4);
    // A real device's rdma_cm ports, and a named fabric, would be shared.
    const bool apart = plan_.simulated() && !arguments_.fabric;
    jobs_ = settings_.jobs.value_or(
        apart ? static_cast<std::size_t>(std::max<std::int64_t>({fitting, CPU_COUNT(&cores), 2}))
              : 1);
    if (jobs_ == 1 || settings_.jobs || can_run_side_by_side()) return;
    jobs_ = 1;
    notes.emplace_back(
        "two clean runs side by side did not both succeed, so runs went one at a time");
  }

  /// Commands may share a file, or look for their server's port by its number.
  bool can_run_side_by_side() {
    Workers workers{2, forever};
    for (int i = 0; i < 2; ++i)
      workers.start({}, [this](const Trial& trial) { return attempt(trial); });
    bool succeeded = true;
    while (!workers.idle()) {
      if (const auto trial = workers.take_finished()) {
        const Verdict verdict = trial->outcome.verdict;
        succeeded &= verdict == Verdict::survived || verdict == Verdict::misuse ||
                     verdict == Verdict::not_run;
      }
    }
    return succeeded;
  }

  [[nodiscard]] Outcome attempt(const Trial& trial) const {
    return Attempt{arguments_, plan_, trial, standard, {.moves_ports = jobs_ > 1}}.outcome();
  }

  void run_trials(const ProgressBar& progress) {
    Workers workers{jobs_, standard.overdue};
    std::size_t running = 0;
    std::uint64_t started = 0;
    const auto may_start = [&] {
      return !waiting_.empty() && started < settings_.most_runs &&
             Clock::now() < standard.end_of_budget;
    };
    while (may_start() || !workers.idle()) {
      for (; may_start() && workers.has_room(); waiting_.pop_front(), ++started, ++running) {
        workers.start(std::move(waiting_.front()),
                      [this](const Trial& trial) { return attempt(trial); });
      }
      if (auto trial = workers.take_finished()) {
        --running;
        follow_up(std::move(*trial));
      }
      progress.show(done.size(), done.size() + running + waiting_.size(), findings_);
    }
    for (Trial& trial : waiting_) {
      trial.outcome = {};
      done.push_back(std::move(trial));
    }
  }

  void follow_up(Trial trial) {
    detail::RuleSpec& rule = *trial.rule;
    const Verdict verdict = trial.outcome.verdict;
    if (verdict == Verdict::not_reached && !std::exchange(trial.tried_before, true)) {
      if (trial.by_order) rule.process = trial.by_order;
      waiting_.push_back(std::move(trial));
      return;
    }
    findings_ += is_finding(verdict) ? 1U : 0U;
    done.push_back(trial);
    if (verdict != Verdict::survived || !detail::can_persist(rule.kind) || rule.every) return;
    // It may have tried again, and what is exhausted stays exhausted.
    rule.every = 1;
    waiting_.push_back(std::move(trial));
  }

  const cli::ExecArguments& arguments_;
  const exec::Plan& plan_;
  const Settings& settings_;
  std::deque<Trial> waiting_;
  Duration cpu_time_{};
  std::size_t jobs_ = 1;
  std::size_t findings_ = 0;
};

}  // namespace verbsim::exploring
