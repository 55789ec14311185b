// Files in a fabric's folder. The calls are raw, so as to be neither hooked by the program's
// libraries nor cancellation points. All of them throw std::system_error.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <string>
#include <utility>
#include <verbsim/core/detail/file.hpp>

namespace verbsim::live {

/// It is open to all, since the folder around it keeps other users out.
inline detail::File open_shared(int folder, const std::string& name, int flags) {
  detail::File file{
      static_cast<int>(syscall(SYS_openat, folder, name.c_str(), flags | O_CLOEXEC, 0666)),
      "cannot open the run's " + name};
  if ((flags & O_CREAT) != 0) fchmod(file.fd(), 0666);
  return file;
}

inline std::size_t size_of(const detail::File& file) {
  struct stat status{};
  syscall(SYS_fstat, file.fd(), &status);
  return static_cast<std::size_t>(status.st_size);
}

/// Without this, a full /dev/shm would be a SIGBUS later.
inline void reserve(const detail::File& file, std::size_t offset, std::size_t size) {
  if (syscall(SYS_fallocate, file.fd(), 0, offset, size) != 0)
    detail::throw_errno("cannot grow the fabric's files");
}

class Mapping {
 public:
  Mapping() = default;
  Mapping(const detail::File& file, std::size_t offset, std::size_t size,
          int protection = PROT_READ | PROT_WRITE)
      : size_(size) {
    const long address =
        syscall(SYS_mmap, nullptr, size, protection, MAP_SHARED, file.fd(), offset);
    if (address == -1) detail::throw_errno("cannot map the fabric's files");
    bytes_ = reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
  }
  Mapping(Mapping&& other) noexcept { *this = std::move(other); }
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Mapping() {
    if (bytes_ != nullptr) syscall(SYS_munmap, bytes_, size_);
  }

  [[nodiscard]] std::size_t size() const { return size_; }
  template <class Content>
  [[nodiscard]] Content* as(std::size_t offset = 0) const {
    return reinterpret_cast<Content*>(bytes_ + offset);
  }

  /// Puts private zeros in its place, so that a forked child's writes reach nobody.
  void detach() const {
    if (bytes_ == nullptr) return;
    syscall(SYS_mmap, bytes_, size_, PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }

 private:
  std::byte* bytes_ = nullptr;
  std::size_t size_ = 0;
};

}  // namespace verbsim::live
