#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/core/detail/parse.hpp>

namespace verbsim::exec {

/// A folder in shared memory that only this user can reach, and that goes with its last user.
/// Each user holds a shared lock on it, which the kernel drops however that user ends.
class SharedFolder {
 public:
  static std::filesystem::path path_of(std::string_view name) {
    return fmt::format("{}/verbsim-{}-{}", home, geteuid(), name);
  }

  /// Removes this user's folders that nobody holds, whichever run left them.
  static void sweep() {
    std::error_code ignored;
    const std::string ours = path_of("");
    for (const auto& entry : std::filesystem::directory_iterator{home, ignored}) {
      if (!entry.path().string().starts_with(ours)) continue;
      const detail::File folder{open_folder(entry.path())};
      struct stat status{};
      if (folder && flock(folder.fd(), LOCK_EX | LOCK_NB) == 0 &&
          fstat(folder.fd(), &status) == 0 && status.st_nlink != 0 && status.st_uid == geteuid()) {
        remove_tree(entry.path());
      }
    }
  }

  /// The inside of a folder that some process holds, or an empty path.
  static std::filesystem::path find(std::string_view name) {
    sweep();
    const detail::File folder{open_folder(path_of(name))};
    struct stat status{};
    return fstat(folder.fd(), &status) == 0 && is_private(status) ? path_of(name) / "inside" : "";
  }

  /// Throws std::exception.
  explicit SharedFolder(std::string_view name) : path_(path_of(name)) {
    // A sweep may take it before it is locked.
    while (!try_to_hold()) {
    }
    // Open to all, for processes that hold a descriptor of it and then drop their privileges.
    std::filesystem::create_directory(inside());
    std::filesystem::permissions(inside(), std::filesystem::perms::all);
  }

  [[nodiscard]] std::filesystem::path inside() const { return path_ / "inside"; }

 private:
  static constexpr const char* home = "/dev/shm";

  static bool is_private(const struct stat& status) {
    return status.st_uid == geteuid() && (status.st_mode & 0077U) == 0;
  }

  static int open_folder(const std::filesystem::path& path) {
    return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  }

  /// Processes that outlive their run may still be adding to it.
  static void remove_tree(const std::filesystem::path& path) {
    std::error_code failed;
    for (int tries = 0; tries < 10; ++tries) {
      std::filesystem::remove_all(path, failed);
      if (!failed) return;
    }
  }

  bool try_to_hold() {
    if (mkdir(path_.c_str(), 0700) != 0 && errno != EEXIST)
      detail::throw_errno("cannot create " + path_.string());
    lock_ = detail::File{open_folder(path_)};
    if (!lock_ && errno == ENOENT) return false;
    struct stat status{};
    if (!lock_ || fstat(lock_.fd(), &status) != 0)
      detail::throw_errno("cannot open " + path_.string());
    if (!is_private(status)) {
      throw std::runtime_error(path_.string() + " is not private to this user");
    }
    if (flock(lock_.fd(), LOCK_SH) != 0 || fstat(lock_.fd(), &status) != 0)
      detail::throw_errno("cannot lock " + path_.string());
    return status.st_nlink != 0;
  }

  std::filesystem::path path_;
  detail::File lock_;
};

/// Throws std::invalid_argument.
inline std::string folder_of_fabric(const std::string& name) {
  if (name.empty() || name.size() > 100 || name.find('/') != std::string::npos)
    detail::reject(name, "a name of 1 to 100 characters without '/'");
  return "fabric-" + name;
}

}  // namespace verbsim::exec
