// A child belongs to the run, whatever environment it is given.
#pragma once

#include <alloca.h>
#include <dlfcn.h>
#include <linux/limits.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <initializer_list>
#include <span>
#include <string_view>

#include "exec/stored_text.hpp"
#include "exec/variables.hpp"

namespace verbsim::preload {

/// Nothing here allocates, as a child of vfork may not.
class ChildEnvironment {
 public:
  /// Make it at load, before the program can change its own environment.
  ChildEnvironment() {
    Dl_info self{};
    if (exec::variable(exec::run_variable).empty() || dladdr(preload_name, &self) == 0) return;
    library_ = self.dli_fname;
    run_.assign(exec::variable(exec::run_variable));
    host_.assign(exec::variable(exec::host_variable));
  }

  /// Calls `start` with `given`, or with a copy that has what it lacks.
  template <class Start>
  auto complete(char* const* given, Start start) const {
    std::size_t count = 0;
    while (given != nullptr && given[count] != nullptr) ++count;
    const std::span variables{given, count};
    const Lack lack = lack_in(variables);
    if (!lack.run && !lack.library) return start(given);
    auto** copy = static_cast<char**>(alloca((count + 4) * sizeof(char*)));
    auto* text = static_cast<char*>(alloca(lack.preloads.size() + 3UL * PATH_MAX));
    char** end = std::ranges::copy_if(variables, copy, [&](const char* entry) {
                   return !lack.library || value_in(entry, preload_name) == nullptr;
                 }).out;
    each_addition(variables, lack,
                  [&](const char* name, std::initializer_list<std::string_view> parts) {
                    *end++ = text;
                    text = std::ranges::copy(std::string_view{name}, text).out;
                    *text++ = '=';
                    for (const std::string_view part : parts)
                      text = std::ranges::copy(part, text).out;
                    *text++ = 0;
                  });
    *end = nullptr;
    return start(copy);
  }

  /// For system() and popen(), which take no environment but the process's own.
  void complete_own() const {
    complete(environ, [](char* const* variables) {
      if (variables == environ) return;
      for (const char* name : {preload_name, exec::run_variable, exec::host_variable}) {
        for (char* const* entry = variables; *entry != nullptr; ++entry) {
          // NOLINTNEXTLINE(concurrency-mt-unsafe): the program has just changed it too.
          if (const char* value = value_in(*entry, name)) setenv(name, value, 1);
        }
      }
    });
  }

 private:
  static constexpr const char* preload_name = "LD_PRELOAD";

  struct Lack {
    bool run = false;
    bool library = false;
    std::string_view preloads{};
  };

  static const char* value_in(std::string_view entry, std::string_view name) {
    const bool named = entry.starts_with(name) && entry.substr(name.size()).starts_with('=');
    return named ? entry.data() + name.size() + 1 : nullptr;
  }

  /// The loader goes by the last.
  static const char* find(std::span<char* const> variables, std::string_view name) {
    const char* found = nullptr;
    for (const char* entry : variables) {
      if (const char* value = value_in(entry, name)) found = value;
    }
    return found;
  }

  [[nodiscard]] std::string_view library() const { return library_; }

  [[nodiscard]] Lack lack_in(std::span<char* const> variables) const {
    const char* run = find(variables, exec::run_variable);
    // An empty name is how a child is let out of the run.
    if (run_.view().empty() || (run != nullptr && *run == 0)) return {};
    const char* preloads = find(variables, preload_name);
    Lack lack{run == nullptr, false, preloads != nullptr ? preloads : ""};
    // Another verbsim exec may have put its own copy there.
    const std::string_view file = library().substr(library().rfind('/') + 1);
    lack.library = lack.preloads.find(file) == std::string_view::npos;
    // After chroot, or as another user, the loader would only complain.
    return (lack.run || lack.library) && access(library_, R_OK) == 0 ? lack : Lack{};
  }

  template <class Add>
  void each_addition(std::span<char* const> variables, const Lack& lack, Add add) const {
    if (lack.library)
      add(preload_name, {lack.preloads, lack.preloads.empty() ? "" : ":", library()});
    if (!lack.run) return;
    add(exec::run_variable, {run_.view()});
    const std::string_view now = exec::variable(exec::host_variable).substr(0, 64);
    const std::string_view host = now.empty() ? host_.view() : now;
    if (!host.empty() && find(variables, exec::host_variable) == nullptr)
      add(exec::host_variable, {host});
  }

  const char* library_ = "";  // The loader's own copy of the path.
  exec::StoredText<PATH_MAX> run_;
  exec::StoredText<64> host_;
};

}  // namespace verbsim::preload
