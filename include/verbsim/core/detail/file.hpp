#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <string>
#include <system_error>
#include <utility>

namespace verbsim::detail {

[[noreturn]] inline void throw_errno(const std::string& what) {
  throw std::system_error(errno, std::generic_category(), what);
}

/// Tells the file behind a descriptor from a later one that takes its number.
struct FileId {
  dev_t device = 0;
  ino_t inode = 0;

  bool operator==(const FileId&) const = default;
};

/// Zeros if the descriptor is not open.
inline FileId file_id(int fd) {
  struct stat status{};
  // Raw, as ThreadSanitizer would take it for the program's use of the descriptor.
  syscall(SYS_fstat, fd, &status);
  return {status.st_dev, status.st_ino};
}

/// An owned descriptor.
class File {
 public:
  File() = default;
  explicit File(int fd) : fd_(fd) {}
  /// Throws std::system_error if the call that gave `fd` failed.
  File(int fd, const std::string& what) : fd_(fd) {
    if (fd < 0) throw_errno(what);
  }
  File(File&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~File() {
    // close() would be a cancellation point.
    if (fd_ >= 0) syscall(SYS_close, fd_);
  }

  [[nodiscard]] int fd() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  [[nodiscard]] int release() { return std::exchange(fd_, -1); }

 private:
  int fd_ = -1;
};

struct Pipe {
  File reading;
  File writing;
};

/// Throws std::system_error.
inline Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_errno("pipe");
  return {File{ends[0]}, File{ends[1]}};
}

/// Throws std::system_error.
inline void* map_shared(const File& file, std::size_t size, const char* what,
                        int protection = PROT_READ | PROT_WRITE) {
  // UCX and others hook mmap, and take locks there that their callers of verbs may hold.
  const long address =
      syscall(SYS_mmap, nullptr, size, protection, MAP_SHARED, file.fd(), off_t{0});
  if (address == -1) throw_errno(what);
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace verbsim::detail
