#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <unordered_map>
#include <utility>
#include <verbsim/core/detail/file.hpp>
#include "views/tree.hpp"

namespace verbsim::views {

/// Writes trees into a real folder. It throws std::system_error.
class Mirror {
 public:
  /// The descriptor must outlive it.
  explicit Mirror(int folder) : folder_(folder) {}

  /// Changes what is below `root` from `shown` to `wanted`. `shown` stays true after a failure.
  void update(const std::string& root, Tree& shown, const Tree& wanted) {
    for (auto old = shown.end(); old != shown.begin();) {
      if (wanted.contains((--old)->first)) continue;
      const bool is_folder = old->second.type == Node::Type::folder;
      unlinkat(folder_, (root + old->first).c_str(), is_folder ? AT_REMOVEDIR : 0);
      old = shown.erase(old);
    }
    add(root, shown, wanted);
  }

  /// As `update`, but it removes nothing. Links come last, so that none leads nowhere.
  void add(const std::string& root, Tree& shown, const Tree& wanted) {
    for (const bool links : {false, true}) {
      for (const auto& [path, node] : wanted) {
        if ((node.type == Node::Type::link) != links) continue;
        const auto old = shown.find(path);
        if (old != shown.end() && old->second == node) continue;
        write(root + path, node, old != shown.end() ? &old->second : nullptr);
        shown.insert_or_assign(path, node);
      }
    }
  }

  /// Whatever the umask, processes that drop their privileges must be able to read it.
  void make_folder(const std::string& path) const {
    check(mkdirat(folder_, path.c_str(), 0755), path);
    fchmodat(folder_, path.c_str(), 0755, 0);
  }

 private:
  static void check(long result, const std::string& path) {
    if (result < 0) detail::throw_errno(path);
  }

  void write(const std::string& path, const Node& node, const Node* old) {
    switch (node.type) {
      case Node::Type::folder: make_folder(path); break;
      case Node::Type::link:
        place(path, old != nullptr,
              [&](const char* name) { return symlinkat(node.content.c_str(), folder_, name); });
        break;
      case Node::Type::file: link_file(path, node.content, old != nullptr); break;
      case Node::Type::live_file:
        write_file(path, node.content, old != nullptr ? old->content.size() : 0, 0644);
        break;
    }
  }

  void write_file(const std::string& path, std::string bytes, std::size_t old_size,
                  mode_t mode) const {
    const detail::File file{openat(folder_, path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, mode),
                            path};
    if (old_size == 0) fchmod(file.fd(), mode);
    const std::size_t size = bytes.size();
    // Until it is cut short, a reader gets blank lines, and not the end of the old text.
    bytes.resize(std::max(size, old_size), '\n');
    check(::write(file.fd(), bytes.data(), bytes.size()), path);
    if (size < old_size) check(ftruncate(file.fd(), static_cast<off_t>(size)), path);
  }

  /// Each file would take a page of shared memory, so equal ones are one.
  void link_file(const std::string& path, const std::string& bytes, bool replaces) {
    if (!pool_.contains(bytes)) {
      const std::string name = fmt::format("content-{}", pool_.size());
      unlinkat(folder_, name.c_str(), 0);
      write_file(name, bytes, 0, 0444);
      pool_.emplace(bytes, name);
    }
    place(path, replaces, [&](const char* name) {
      return linkat(folder_, pool_.at(bytes).c_str(), folder_, name, 0);
    });
  }

  /// A reader finds the old entry or the new one, and never neither.
  template <class Make>
  void place(const std::string& path, bool replaces, Make make) const {
    const char* made = replaces ? "content-draft" : path.c_str();
    check(make(made), path);
    if (replaces) check(renameat(folder_, made, folder_, path.c_str()), path);
  }

  int folder_;
  std::unordered_map<std::string, std::string> pool_;
};

}  // namespace verbsim::views
