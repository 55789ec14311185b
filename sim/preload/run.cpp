#include "preload/run.hpp"

#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <fmt/format.h>
#include <atomic>
#include <cerrno>
#include <string>
#include "exec/identity.hpp"
#include "io/messages.hpp"

namespace verbsim::preload {
namespace {

/// Found at load, since the program may then clear its environment or drop its privileges.
class RunFolder {
 public:
  RunFolder() {
    path_.assign(exec::variable(exec::run_variable));
    if (named()) open_anew();
  }

  [[nodiscard]] std::string_view path() const { return path_.view(); }
  [[nodiscard]] bool named() const { return !path_.view().empty(); }

  int fd() {
    struct stat now{};
    // Daemons close every descriptor.
    if (fstat(fd_, &now) != 0 || now.st_ino != opened_.st_ino || now.st_dev != opened_.st_dev)
      open_anew();
    if (fd_ < 0) detail::throw_errno(fmt::format("cannot open {}", path_.view()));
    return fd_;
  }

 private:
  void open_anew() {
    // Out of the way of shells' redirections, and of programs that expect to get 3.
    constexpr int lowest = 200;
    const std::string path{path_.view()};
    const auto opened = static_cast<int>(
        syscall(SYS_openat, AT_FDCWD, path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    const int moved = opened < 0 ? -1 : fcntl(opened, F_DUPFD_CLOEXEC, lowest);
    if (moved >= 0) syscall(SYS_close, opened);
    if (opened >= 0) fstat(moved >= 0 ? moved : opened, &opened_);
    fd_ = moved >= 0 ? moved : opened;
  }

  exec::StoredText<PATH_MAX> path_;
  std::atomic<int> fd_ = -1;
  struct stat opened_{};
};

RunFolder& folder() {
  static RunFolder instance;
  return instance;
}

/// A thread that is cancelled inside verbsim is unwound by the program's libgcc, with help from our
/// copy. That copy sets up its tables only when it first unwinds.
[[gnu::constructor]] void prepare_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

[[gnu::constructor]] void find_run() {
  const int code = errno;
  try {
    if (in_a_run() && exec::own_rank()) counters().has_ranks = true;
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
    // It says why when it looks for a device.
  }
  errno = code;
}

}  // namespace

bool in_a_run() { return folder().named(); }

bool simulates() {
  const int code = errno;
  try {
    const bool simulated = in_a_run() && settings().simulated();
    errno = code;
    return simulated;
  } catch (const std::system_error&) {
    // It says why when it looks for a device.
    errno = code;
    return false;
  }
}

std::string_view run_path() { return folder().path(); }

int run_folder() { return folder().fd(); }

detail::File open_fabric() {
  return live::open_shared(run_folder(), exec::fabric_name, O_PATH | O_DIRECTORY);
}

const exec::RunSettings& settings() {
  static const auto& mapped = map_run_file<const exec::RunSettings>(exec::settings_name);
  return mapped;
}

exec::Counters& counters() {
  static auto& mapped = map_run_file<exec::Counters>(exec::counters_name);
  return mapped;
}

void note_interest() { counters().last_look = live::steady_now().count(); }

void give_up(const std::exception& why) {
  static constinit std::atomic_flag said;
  if (said.test_and_set()) return;
  io::complain(fmt::format("{} has no device: {}", program_invocation_short_name, why.what()));
}

}  // namespace verbsim::preload
