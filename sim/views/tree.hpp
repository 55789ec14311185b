#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>

namespace verbsim::views {

struct Node {
  /// A live file keeps its inode when it changes, for readers that keep it open.
  enum class Type : std::uint8_t { folder, file, live_file, link };

  bool operator==(const Node&) const = default;

  Type type{};
  std::string content{};
};

/// By paths that start with a slash. A folder sorts before what it holds.
using Tree = std::map<std::string, Node>;

/// Adds to a tree.
class Folder {
 public:
  explicit Folder(Tree& tree) : tree_(&tree) {}

  Folder operator/(const std::filesystem::path& below) const {
    Folder reached = *this;
    for (const std::filesystem::path& part : below) {
      reached.add(part.native(), {});
      reached.path_ += '/' + part.native();
    }
    return reached;
  }

  template <class Value>
  void file(std::string_view name, const Value& value) const {
    raw_file(name, fmt::format("{}\n", value));
  }

  template <class Value>
  void live_file(std::string_view name, const Value& value) const {
    add(name, {Node::Type::live_file, fmt::format("{}\n", value)});
  }

  void raw_file(std::string_view name, std::string bytes) const {
    add(name, {Node::Type::file, std::move(bytes)});
  }

  /// An attribute that has no value, which can be opened and gives EINVAL when it is read. Every
  /// process may open its own namespaces, and those do the same.
  void empty_attribute(std::string_view name) const {
    link(name, std::filesystem::path{"/proc/self/ns/mnt"});
  }

  void link(std::string_view name, const Folder& target) const {
    link(name, std::filesystem::path{target.path_}.lexically_relative(path_));
  }

  void link(std::string_view name, const std::filesystem::path& target) const {
    add(name, {Node::Type::link, target});
  }

 private:
  void add(std::string_view name, Node node) const {
    tree_->insert_or_assign(fmt::format("{}/{}", path_, name), std::move(node));
  }

  Tree* tree_;
  std::string path_;
};

}  // namespace verbsim::views
