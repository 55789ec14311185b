#pragma once

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <utility>
#include <verbsim/core/detail/file.hpp>

namespace verbsim::detail {

/// A descriptor that verbsim keeps in a program's process, unknown to the program. The preload
/// library keeps the program from closing it. If that is evaded, the number is never used again.
class KeptFile {
 public:
  KeptFile() = default;
  explicit KeptFile(File file) : id_(file_id(file.fd())) {
    // A daemon that has closed its standard streams expects to get those numbers next.
    if (file.fd() >= 0 && file.fd() <= STDERR_FILENO) {
      if (const int moved = copy_of(file.fd()); moved >= 0) file = File{moved};
    }
    hold(file.release());
  }
  KeptFile(KeptFile&& other) noexcept : id_(other.id_) { hold(other.let_go()); }
  KeptFile& operator=(KeptFile&& other) noexcept {
    close();
    id_ = other.id_;
    hold(other.let_go());
    return *this;
  }
  ~KeptFile() { close(); }

  /// -1 if it is no longer ours. That takes a system call to tell.
  [[nodiscard]] int fd() const {
    const int number = number_;
    return number >= 0 && file_id(number) == id_ ? number : -1;
  }
  explicit operator bool() const { return number_ >= 0; }

  static bool is_kept(int number) { return holder_of(number) != nullptr; }

  /// The lowest kept number from `first` on, or -1.
  static int next_kept(unsigned first) {
    for (unsigned number = first; number < numbers_used; ++number) {
      if (is_kept(static_cast<int>(number))) return static_cast<int>(number);
    }
    return -1;
  }

  /// Moves a kept file to another number, as the program is about to put its own file on this one.
  static void vacate(int number) {
    KeptFile* file = holder_of(number);
    // A child of vfork shares this memory, but has descriptors of its own.
    if (file == nullptr || file->process_ != getpid()) return;
    file->hold(copy_of(number));
    holders.at(static_cast<std::size_t>(number)) = nullptr;
  }

 private:
  static int copy_of(int number) {
    return static_cast<int>(syscall(SYS_fcntl, number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  }

  static KeptFile* holder_of(int number) {
    KeptFile* file = static_cast<unsigned>(number) < numbers_used
                         ? holders.at(static_cast<std::size_t>(number)).load()
                         : nullptr;
    return file != nullptr && file->fd() == number ? file : nullptr;
  }

  void hold(int number) {
    number_ = number;
    process_ = getpid();
    const auto index = static_cast<unsigned>(number);
    if (index >= holders.size()) return;
    holders.at(index) = this;
    unsigned used = numbers_used;
    while (used <= index && !numbers_used.compare_exchange_weak(used, index + 1)) {
    }
  }

  int let_go() {
    const int number = number_.exchange(-1);
    KeptFile* self = this;
    if (static_cast<unsigned>(number) < holders.size())
      holders.at(static_cast<std::size_t>(number)).compare_exchange_strong(self, nullptr);
    return number;
  }

  void close() {
    const File closed{fd()};
    let_go();
  }

  // Read by calls such as close(), which may come from a signal handler, so there is no lock.
  static constinit inline std::array<std::atomic<KeptFile*>, 65536> holders{};
  static constinit inline std::atomic<unsigned> numbers_used = 0;

  std::atomic<int> number_ = -1;
  FileId id_;
  pid_t process_ = 0;
};

}  // namespace verbsim::detail
