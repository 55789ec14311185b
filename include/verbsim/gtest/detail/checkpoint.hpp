#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>
#include <verbsim/core/detail/below_seam.hpp>

namespace verbsim::detail {

/// Names the present run of a sweep beside each failed assertion, and if the program crashes.
class Checkpoint {
 public:
  Checkpoint() {
    struct sigaction action{};
    action.sa_handler = on_crash;
    for (std::size_t i = 0; i < signals.size(); ++i)
      sigaction(signals.at(i), &action, &before_.at(i));
  }
  Checkpoint(const Checkpoint&) = delete;
  Checkpoint& operator=(const Checkpoint&) = delete;
  ~Checkpoint() {
    restore_handlers();
    latest = outer_;
  }

  void set(const std::string& replay) {
    trace_.emplace(__FILE__, __LINE__, "replay with " + replay);
    last_words_ = "verbsim: the run that crashed replays with " + replay + '\n';
  }

 private:
  static constexpr std::array signals{SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL};
  static inline Checkpoint* latest = nullptr;

  void restore_handlers() const {
    for (std::size_t i = 0; i < signals.size(); ++i)
      sigaction(signals.at(i), &before_.at(i), nullptr);
  }

  /// A fault comes again on returning, and abort raises its signal again. An earlier handler, such
  /// as a sanitizer's, then sees it as it was.
  static void on_crash(int /*signal*/) {
    call_library(write, STDERR_FILENO, latest->last_words_.data(), latest->last_words_.size());
    latest->restore_handlers();
  }

  Checkpoint* outer_ = std::exchange(latest, this);
  std::array<struct sigaction, signals.size()> before_{};
  std::optional<::testing::ScopedTrace> trace_;
  std::string last_words_;
};

}  // namespace verbsim::detail
