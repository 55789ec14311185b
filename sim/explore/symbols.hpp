#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <map>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/core/units.hpp>

#include "exec/captured_child.hpp"
#include "exec/stack.hpp"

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

/// Functions, files and lines, from addr2line where that is installed.
class Symbols {
 public:
  explicit Symbols(const std::set<exec::Frame>& frames) {
    std::map<std::string, std::vector<const exec::Frame*>> by_module;
    for (const exec::Frame& frame : frames) by_module[frame.module].push_back(&frame);
    for (const auto& [module, wanted] : by_module) look_up(module, wanted);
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

  void look_up(const std::string& module, const std::vector<const exec::Frame*>& frames) {
    std::vector<std::string> command{"addr2line", "-afiCe", module};
    for (const exec::Frame* frame : frames) command.push_back(fmt::format("{:#x}", frame->offset));
    const exec::Captured run = exec::capture(
        command, 64 * MiB, [] { close(STDERR_FILENO); },
        [](Duration spent) { return spent < std::chrono::minutes{1}; });
    // Each address is followed by a function and a place, and by more of both where it was inlined.
    std::istringstream lines{run.status == 0 ? run.output : ""};
    std::size_t count = 0;
    for (std::string function, place; std::getline(lines, function);) {
      if (function.starts_with("0x")) {
        ++count;
      } else if (std::getline(lines, place) && count - 1 < frames.size()) {
        known_[*frames[count - 1]].push_back(read(*frames[count - 1], function, place));
      }
    }
    for (const exec::Frame* frame : frames)
      known_.try_emplace(*frame, std::vector{Location{frame->text(), frame->symbol}});
  }

  static Location read(const exec::Frame& frame, const std::string& function,
                       const std::string& place) {
    Location location{frame.text(), frame.symbol};
    const std::size_t colon = place.rfind(':');
    std::istringstream{place.substr(colon + 1)} >> location.line;
    if (location.line != 0) location.file = place.substr(0, colon);
    // For a stripped library it names the nearest exported function, however far that is.
    const bool guessed = location.line == 0 && frame.module_name().find(".so") != std::string::npos;
    if (function != "??" && !guessed) location.function = bare_name(function);
    return location;
  }

  std::map<exec::Frame, std::vector<Location>> known_;
};

}  // namespace verbsim::exploring
