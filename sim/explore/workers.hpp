#pragma once

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstddef>
#include <exception>
#include <functional>
#include <list>
#include <optional>
#include <range/v3/range/conversion.hpp>
#include <range/v3/view/transform.hpp>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/core/detail/file.hpp>

#include "exec/subprocess.hpp"
#include "explore/trial.hpp"

namespace verbsim::exploring {

/// Runs trials side by side, each in a process that dies with this one.
class Workers {
 public:
  /// A run that is `overdue` only waits for its hang limit, so it is not counted among the `jobs`.
  Workers(std::size_t jobs, Duration overdue) : jobs_(jobs), overdue_(overdue) {}

  [[nodiscard]] bool idle() const { return running_.empty(); }

  /// For a machine that cannot keep up.
  void slow_down() {
    jobs_ = std::max<std::size_t>(jobs_ / 2, 1);
    overdue_ = forever;
  }

  [[nodiscard]] bool has_room() const {
    const auto now = std::chrono::steady_clock::now();
    const auto fresh = std::ranges::count_if(
        running_, [&](const Worker& worker) { return now - worker.start < overdue_; });
    return std::cmp_less(fresh, jobs_) &&
           running_.size() < (jobs_ == 1 ? 1 : jobs_ + most_overdue());
  }

  void start(Trial trial, const std::function<Outcome(const Trial&)>& run) {
    detail::Pipe ends = detail::open_pipe();
    const pid_t process =
        exec::start_process(SIGKILL, [&] { return work(trial, run, ends.writing); });
    running_.push_back({process, std::move(ends.reading), std::move(trial)});
  }

  /// Waits a little. Throws std::runtime_error for a trial that could not be run.
  std::optional<Trial> take_finished() {
    const auto readable = [](const Worker& worker) {
      return pollfd{worker.result.fd(), POLLIN, 0};
    };
    auto files = running_ | ranges::views::transform(readable) | ranges::to<std::vector>;
    if (poll(files.data(), files.size(), 50) <= 0) return std::nullopt;
    const auto done =
        std::next(running_.begin(), std::ranges::find_if(files, &pollfd::revents) - files.begin());
    Worker worker = std::move(*done);
    running_.erase(done);
    // The whole of it fits in the pipe.
    exec::reap(worker.process);
    Outcome& outcome = worker.trial.outcome;
    if (read(worker.result.fd(), &outcome, sizeof outcome) != sizeof outcome)
      throw std::runtime_error("a run was killed from outside");
    if (outcome.broken) throw std::runtime_error(std::string{outcome.detail.view()});
    return std::move(worker.trial);
  }

 private:
  struct Worker {
    pid_t process;
    detail::File result;
    Trial trial;
    std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  };

  /// Those that spin must each still get enough time to give up by themselves.
  [[nodiscard]] std::size_t most_overdue() const { return std::min<std::size_t>(4 * jobs_, 64); }

  static int work(const Trial& trial, const std::function<Outcome(const Trial&)>& run,
                  const detail::File& result) {
    Outcome outcome;
    try {
      outcome = run(trial);
    } catch (const std::exception& failure) {
      outcome.broken = true;
      outcome.detail.assign(failure.what());
    }
    return write(result.fd(), &outcome, sizeof outcome) > 0 ? 0 : 1;
  }

  std::size_t jobs_;
  Duration overdue_;
  std::list<Worker> running_;
};

}  // namespace verbsim::exploring
