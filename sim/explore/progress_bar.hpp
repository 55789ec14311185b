#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstddef>
#include <cstdio>
#include <string>

namespace verbsim::exploring {

/// One line on standard error, if that is a terminal. It is wiped at the end.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { say({}); }

  void say(const std::string& text) const {
    if (!on_terminal_) return;
    for (const char* part : {"\r\033[K", text.c_str()}) std::fputs(part, stderr);
  }

  void show(std::size_t done, std::size_t total, std::size_t findings) const {
    constexpr std::size_t width = 30;
    say(fmt::format("[{:<{}}] {}/{} runs, {} with findings", std::string(width * done / total, '#'),
                    width, done, total, findings));
  }

 private:
  bool on_terminal_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace verbsim::exploring
