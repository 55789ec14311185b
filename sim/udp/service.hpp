#pragma once

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/file.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <optional>
#include <random>
#include <stdexcept>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include "io/messages.hpp"
#include "live/shared_file.hpp"
#include "udp/gateway.hpp"
#include "udp/traffic.hpp"
#include "wire/blocked_signals.hpp"

namespace verbsim::udp {

/// One command's part in keeping an address served. Of the commands that share the address, one
/// runs the gateway, and another takes over when that one ends.
class Service {
 public:
  /// Throws std::exception.
  Service(Endpoint endpoint, detail::File fabric)
      : endpoint_(std::move(endpoint)),
        fabric_(std::move(fabric)),
        file_(live::open_shared(fabric_.fd(), UdpState::file_name, O_RDWR | O_CREAT)) {
    live::reserve(file_, 0, sizeof(UdpState));
    mapping_ = {file_, 0, sizeof(UdpState)};
    if (!agrees(state().address, std::hash<std::string>{}(endpoint_.unique_name()) | 1U)) {
      throw std::invalid_argument(
          "--udp: that fabric has another address; give each address a --fabric of its own");
    }
    if (!agrees(state().allowed, endpoint_.hash_of_allowed())) {
      throw std::invalid_argument(
          "--udp-allow: another command has this address, and allows other peers");
    }
    before_ = Traffic::of(state());
    // The command must not start before someone listens.
    while (!take_over() && !link_to_gateway())
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    // Signals are for the thread that passes them on to the command.
    const detail::shared::BlockedSignals blocked;
    thread_ = std::thread{[this] { serve(); }};
  }
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  ~Service() { stop(); }

  /// Returns once the last packets have left.
  void stop() {
    if (thread_.joinable() && write(stop_.writing.fd(), "", 1) == 1) thread_.join();
  }

  [[nodiscard]] UdpState& state() const { return *mapping_.as<UdpState>(); }
  /// That of the whole address, since this command started.
  [[nodiscard]] Traffic traffic() const { return Traffic::of(state()).since(before_); }

 private:
  /// The first command sets it.
  static bool agrees(std::atomic<std::uint64_t>& shared, std::uint64_t own) {
    std::uint64_t known = 0;
    return shared.compare_exchange_strong(known, own) || known == own;
  }

  [[nodiscard]] detail::File fabric() const {
    return {fcntl(fabric_.fd(), F_DUPFD_CLOEXEC, 0), "cannot open the fabric"};
  }

  bool take_over() {
    if (flock(file_.fd(), LOCK_EX | LOCK_NB) != 0) return false;
    // QP numbers start anywhere, so that they are hard to guess and differ from the last run's.
    gateway_.emplace(endpoint_, state(), fabric(),
                     std::random_device{}() % detail::shared::block_count);
    return true;
  }

  /// It hangs up when the gateway ends.
  [[nodiscard]] detail::File link_to_gateway() const {
    detail::shared::MeetingPlace place{0, 0};
    place.enter(fabric());
    return place.connect_to(state().gateway);
  }

  /// False if the command ended first.
  bool await_turn() {
    while (!gateway_ && !take_over()) {
      const detail::File link = link_to_gateway();
      if (is_stopped(link, link ? -1 : 1)) return false;
    }
    return true;
  }

  /// Waits that many milliseconds at most, or until the link hangs up.
  [[nodiscard]] bool is_stopped(const detail::File& link, int limit) const {
    std::array<pollfd, 2> files{{{stop_.reading.fd(), POLLIN, 0}, {link.fd(), 0, 0}}};
    poll(files.data(), files.size(), limit);
    return files[0].revents != 0;
  }

  /// The last gateway's socket may outlive its lock for a moment.
  void serve() {
    for (int failures = 1;; ++failures) {
      try {
        if (await_turn()) gateway_->run(stop_.reading.fd());
      } catch (const std::exception& failure) {
        if (failures == 10) io::complain(fmt::format("--udp: {}", failure.what()));
      }
      gateway_.reset();
      flock(file_.fd(), LOCK_UN);
      if (is_stopped({}, 20)) return;
    }
  }

  Endpoint endpoint_;
  detail::File fabric_;
  detail::File file_;
  live::Mapping mapping_;
  Traffic before_;
  detail::Pipe stop_ = detail::open_pipe();
  std::optional<Gateway> gateway_;
  std::thread thread_;
};

}  // namespace verbsim::udp
