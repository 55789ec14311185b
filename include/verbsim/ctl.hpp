// What `verbsim ctl` does, for a program that runs under `verbsim exec`. Any thread may call these.
// They throw std::runtime_error, with the message that the command would give.
#pragma once

#include <verbsim/ctl.h>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace verbsim::detail {

inline std::int64_t ctl_result(std::int64_t result) {
  if (result < 0) throw std::runtime_error(verbsim_ctl_error());
  return result;
}

}  // namespace verbsim::detail

namespace verbsim::ctl {

/// Takes a rule as --fault does, and returns its id once every process sees it.
inline std::int64_t inject(const std::string& rule) {
  return detail::ctl_result(verbsim_ctl_inject(rule.c_str()));
}

/// With no id, it ends all rules that were injected.
inline void clear(std::int64_t id = 0) { detail::ctl_result(verbsim_ctl_clear(id)); }

/// In all processes together.
inline std::int64_t fired(std::int64_t id) { return detail::ctl_result(verbsim_ctl_fired(id)); }

/// What `verbsim ctl status --json` prints.
inline std::string status() {
  const char* json = verbsim_ctl_status();
  if (json == nullptr) throw std::runtime_error(verbsim_ctl_error());
  return json;
}

/// A rule that is in force for as long as this lives.
class ScopedRule {
 public:
  /// Injects it. Throws std::runtime_error.
  explicit ScopedRule(const std::string& rule) : id_(inject(rule)) {}
  ScopedRule(const ScopedRule&) = delete;
  ScopedRule& operator=(const ScopedRule&) = delete;
  /// Clears it.
  ~ScopedRule() { verbsim_ctl_clear(id_); }

  /// As `inject` returns it.
  [[nodiscard]] std::int64_t id() const { return id_; }
  /// How often it has fired, in all processes together.
  [[nodiscard]] std::int64_t fired() const { return ctl::fired(id_); }

 private:
  std::int64_t id_;
};

}  // namespace verbsim::ctl
