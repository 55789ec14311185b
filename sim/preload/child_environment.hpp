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
#include "preload/child_view.hpp"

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
    hosts_.assign(exec::variable(exec::hosts_variable));
    sysfs_.assign(exec::variable(exec::sysfs_variable));
  }

  /// Calls `start` with `given`, or with a copy that has what it lacks.
  template <class Start>
  auto complete(char* const* given, Start start) const {
    const std::span variables = variables_in(given);
    const Lack lack = lack_in(variables);
    if (!lack.run && !lack.library) return with_own_view(given, start);
    auto** copy = static_cast<char**>(alloca((variables.size() + 6) * sizeof(char*)));
    auto* text = static_cast<char*>(alloca(lack.preloads.size() + 4UL * PATH_MAX));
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
    return with_own_view(copy, start);
  }

  /// For system() and popen(), which take no environment but the process's own.
  void complete_own() const {
    complete(environ, [](char* const* variables) {
      if (variables == environ) return;
      for (const char* name : {preload_name, exec::run_variable, exec::host_variable,
                               exec::hosts_variable, exec::sysfs_variable}) {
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

  [[nodiscard]] std::string_view library() const { return library_; }

  [[nodiscard]] Lack lack_in(std::span<char* const> variables) const {
    const char* run = find_variable(variables, exec::run_variable);
    // An empty name is how a child is let out of the run.
    if (run_.view().empty() || (run != nullptr && *run == 0)) return {};
    const char* preloads = find_variable(variables, preload_name);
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
    if (!hosts_.view().empty()) add(exec::hosts_variable, {hosts_.view()});
    if (find_variable(variables, exec::sysfs_variable) == nullptr)
      add(exec::sysfs_variable, {sysfs_.view()});
    const std::string_view now = exec::variable(exec::host_variable).substr(0, 64);
    const std::string_view host = now.empty() ? host_.view() : now;
    if (!host.empty() && find_variable(variables, exec::host_variable) == nullptr)
      add(exec::host_variable, {host});
  }

  const char* library_ = "";  // The loader's own copy of the path.
  exec::StoredText<PATH_MAX> run_;
  exec::StoredText<64> host_;
  exec::StoredText<64> hosts_;
  exec::StoredText<PATH_MAX> sysfs_;
};

}  // namespace verbsim::preload
