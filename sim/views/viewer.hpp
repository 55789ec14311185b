#pragma once

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>
#include "views/device_files.hpp"
#include "views/mirror.hpp"
#include "views/request.hpp"
#include "wire/blocked_signals.hpp"

namespace verbsim::views {

/// A thread that keeps, for each host that a run's processes ask about, a real folder with what the
/// kernel would show there.
class Viewer {
 public:
  struct Options {
    std::filesystem::path run;
    std::function<live::HostLayout(int host)> layout_of;
    bool separate_hosts = false;
    int first_host = 0;  // Its view is there when the constructor returns.
  };

  /// Throws std::system_error.
  Viewer(Options options, detail::File fabric, Freshness& freshness)
      : options_(std::move(options)),
        freshness_(freshness),
        run_(open(options_.run.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "cannot open the run"),
        journal_(std::move(fabric)) {
    // The bell goes into the fabric's folder too, for the other commands there.
    unlinkat(journal_.folder(), slot_.id.doorbell().c_str(), 0);
    if (mkfifoat(run_.fd(), doorbell_name, 0666) != 0 ||
        fchmodat(run_.fd(), doorbell_name, 0666, 0) != 0 ||
        linkat(run_.fd(), doorbell_name, journal_.folder(), slot_.id.doorbell().c_str(), 0) != 0)
      detail::throw_errno("cannot create a FIFO in " + options_.run.string());
    doorbell_ = {openat(run_.fd(), doorbell_name, O_RDWR | O_NONBLOCK | O_CLOEXEC), "a FIFO"};
    add_view(options_.first_host);
    refresh();
    // Signals are for the thread that passes them on to the command.
    const detail::shared::BlockedSignals blocked;
    thread_ = std::thread{[this] { serve(); }};
  }

  Viewer(const Viewer&) = delete;
  Viewer& operator=(const Viewer&) = delete;

  ~Viewer() {
    stopping_ = true;
    live::ring_viewer(run_.fd(), doorbell_name);
    thread_.join();
    // A forked child may still hold the slot's lock.
    slot_.slot().applied = UINT64_MAX;
  }

 private:
  static constexpr Duration between_counts = std::chrono::milliseconds{40};

  struct View {
    View(const live::Journal& journal, live::HostLayout layout)
        : host(journal, std::move(layout)) {}

    live::HostView host;
    Tree shown;
    std::uint64_t position = 0;
    Duration stale_at{};
    std::vector<live::PortTotals> totals;
  };

  void serve() {
    while (!stopping_) {
      pollfd bell{doorbell_.fd(), POLLIN, 0};
      const timespec limit = detail::to_timespec(
          std::clamp(stale_at_ - live::steady_now(), Duration{}, between_counts));
      ppoll(&bell, 1, &limit, nullptr);
      for (std::int16_t host = 0; read(bell.fd, &host, sizeof host) == sizeof host;) add_view(host);
      refresh();
    }
  }

  /// It appears whole.
  void add_view(int host) {
    if (host < 0 || host >= detail::model::most_hosts || views_.contains(host)) return;
    const std::string draft = "view-draft";
    try {
      View& view = views_.try_emplace(host, journal_, options_.layout_of(host)).first->second;
      mirror_.make_folder(draft);
      show(draft, view);
      if (renameat(run_.fd(), draft.c_str(), run_.fd(), view_name(host).data()) != 0)
        detail::throw_errno(draft);
    } catch (const std::system_error& failure) {
      views_.erase(host);
      std::error_code ignored;
      std::filesystem::remove_all(options_.run / draft, ignored);
      std::filesystem::create_symlink(std::to_string(failure.code().value()),
                                      options_.run / view_name(host).data(), ignored);
    }
  }

  void refresh() {
    const std::uint64_t generation = journal_.board().generation;
    journal_.read(position_);
    stale_at_ = forever;
    for (auto& [host, view] : views_) {
      try {
        view.host.catch_up();
        show(view_name(host).data(), view);
      } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
        // /dev/shm is full, and the next round tries again.
      }
      stale_at_ = std::min(stale_at_, view.host.next_change());
    }
    freshness_.until = stale_at_.count();
    freshness_.generation = generation;
    slot_.slot().applied = position_;
  }

  void show(const std::string& root, View& view) {
    const Duration next_change = view.host.next_change();
    if (view.position != view.host.position() || view.stale_at != next_change) {
      mirror_.update(root, view.shown, describe_host(view.host, options_.separate_hosts));
      view.position = view.host.position();
      view.stale_at = next_change;
      view.totals.clear();
    }
    mirror_.add(root, view.shown, describe_changed_counters(view.host, view.totals));
  }

  Options options_;
  Freshness& freshness_;
  detail::File run_;
  live::Journal journal_;
  live::OwnSlot slot_{journal_, live::viewers};
  detail::File doorbell_;
  Mirror mirror_{run_.fd()};
  std::map<int, View> views_;
  std::uint64_t position_ = 0;
  Duration stale_at_ = forever;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace verbsim::views
