#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "exec/stack.hpp"
#include "explore/debug_info.hpp"

namespace verbsim::exploring {

/// Whatever the symbols do not give is empty.
struct Location {
  std::string address{};
  std::string function{};
  std::string file{};
  int line = 0;

  [[nodiscard]] std::string text() const {
    const std::string where = line != 0 ? fmt::format("{}:{}", file, line) : address;
    return function.empty() ? where : fmt::format("{} ({})", function, where);
  }
};

/// Functions, files and lines, as far as the modules have symbols.
class Symbols {
 public:
  explicit Symbols(const std::set<exec::Frame>& frames) {
    std::map<std::string, DebugInfo> modules;
    for (const exec::Frame& frame : frames) {
      const DebugInfo& info = modules.try_emplace(frame.module, frame.module).first->second;
      for (const SourceFrame& source : info.frames_at(frame.offset)) {
        known_[frame].push_back(
            {frame.text(), source.function.empty() ? frame.symbol : bare_name(source.function),
             source.line != 0 ? source.file : "", source.line});
      }
    }
  }

  /// From the program's own call out to main.
  [[nodiscard]] std::vector<Location> locate(const std::vector<exec::Frame>& frames) const {
    std::vector<Location> chain;
    for (const exec::Frame& frame : frames) {
      for (const Location& location : known_.at(frame)) {
        if (!is_of_a_header_library(location) && (!chain.empty() || !is_inline_verb(location)))
          chain.push_back(location);
        if (location.function == "main") return chain;
      }
    }
    return chain;
  }

 private:
  /// verbsim's wrapper and the standard library are compiled into the program.
  static bool is_of_a_header_library(const Location& location) {
    return location.function.starts_with("verbsim::") || location.function.starts_with("std::") ||
           location.file.find("/include/verbsim/") != std::string::npos ||
           location.file.find("/include/c++/") != std::string::npos;
  }

  /// A C++ function without its result, template arguments and parameters.
  static std::string bare_name(std::string_view signature) {
    std::string name;
    int depth = 0;
    for (const char c : signature) {
      if (c == '<' || c == '(') ++depth;
      if (depth == 0) name += c;
      if (c == '>' || c == ')') depth = std::max(depth - 1, 0);
    }
    for (const std::string_view qualifier : {" const", " &&", " &", " [clone "})
      name.resize(std::min(name.size(), name.rfind(qualifier)));
    name.erase(0, name.rfind(' ') + 1);
    return name.erase(0, name.find_first_not_of(':'));
  }

  static bool is_inline_verb(const Location& location) {
    if (location.line != 0) {
      return location.file.ends_with("infiniband/verbs.h") ||
             location.file.ends_with("rdma/rdma_verbs.h");
    }
    return location.function.starts_with("ibv_") || location.function.starts_with("__ibv_") ||
           location.function.starts_with("___ibv_");
  }

  std::map<exec::Frame, std::vector<Location>> known_;
};

}  // namespace verbsim::exploring
