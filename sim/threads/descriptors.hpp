#pragma once

#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <map>
#include <span>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/fabric/detail/scheduler.hpp>

namespace verbsim::threads {

/// Who waits for which descriptors, and which process has opened them.
class Descriptors {
 public:
  void watch(detail::Actor& actor, std::span<const pollfd> files) {
    files_.insert(files_.end(), files.begin(), files.end());
    watchers_.resize(files_.size(), &actor);
  }

  void stop_watching(const detail::Actor& actor) {
    const auto first = std::ranges::find(watchers_, &actor) - watchers_.begin();
    const auto count = static_cast<std::ptrdiff_t>(std::erase(watchers_, &actor));
    files_.erase(files_.begin() + first, files_.begin() + first + count);
  }

  [[nodiscard]] bool is_watched(int fd) const {
    return fd >= 0 && std::ranges::count(files_, fd, &pollfd::fd) != 0;
  }

  /// False if none was ready within `real_time`.
  bool wake_watchers(detail::Scheduler& scheduler, Duration real_time) {
    if (files_.empty()) return false;
    const int code = errno;
    timespec limit = detail::to_timespec(real_time);
    // Raw, as the scheduler must not be a cancellation point.
    const long ready = syscall(SYS_ppoll, files_.data(), files_.size(), &limit, nullptr, 0);
    errno = code;
    if (ready <= 0) return false;
    std::vector<detail::Actor*> woken;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      if (files_[i].revents != 0) woken.push_back(watchers_[i]);
    }
    for (detail::Actor* actor : woken) {
      stop_watching(*actor);
      scheduler.wake(*actor, scheduler.now());
    }
    return true;
  }

  void opened(int fd, const detail::Actor& process) {
    if (fd >= 0) owners_[fd] = {&process, detail::file_id(fd)};
  }
  void closed(int fd) { owners_.erase(fd); }

  /// With `close`, as the kernel does for a process that dies.
  void release(const detail::Actor& process, bool close) {
    const detail::BelowSeam unhooked;
    std::erase_if(owners_, [&](const auto& entry) {
      const auto& [fd, owner] = entry;
      if (owner.process != &process) return false;
      // fclose passes no hook, so the number may be another file's by now.
      if (close && detail::file_id(fd) == owner.file) syscall(SYS_close, fd);
      return true;
    });
  }

 private:
  struct Owner {
    const detail::Actor* process = nullptr;
    detail::FileId file;
  };

  std::vector<pollfd> files_;
  std::vector<detail::Actor*> watchers_;  // Of each of those.
  std::map<int, Owner> owners_;
};

}  // namespace verbsim::threads
