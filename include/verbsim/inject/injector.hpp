#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/core/detail/compilation.hpp>
#include <verbsim/inject/rule.hpp>
#include <verbsim/profile/profile.hpp>

namespace verbsim {

class Testbed;

namespace detail {
class ArmedRule;
struct Injection;
}  // namespace detail

/// A rule that is sound, but that this device has no way to carry out.
class CannotInject : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Keeps a rule in force for as long as it lives.
class [[nodiscard]] Fault {
 public:
  Fault(const Fault&) = delete;
  Fault& operator=(const Fault&) = delete;
  Fault(Fault&&) noexcept = default;
  Fault& operator=(Fault&&) noexcept = default;
  ~Fault() = default;

  /// In all processes together.
  [[nodiscard]] VERBSIM_DECL std::uint64_t fired() const;

  /// Whether the injector stood in for the device, instead of making the device fail.
  [[nodiscard]] VERBSIM_DECL bool emulated() const;

 private:
  friend class Injector;

  VERBSIM_DECL Fault(const std::shared_ptr<detail::Injection>& injection, detail::ArmedRule& rule);

  std::shared_ptr<detail::Injection> injection_;
  std::shared_ptr<detail::ArmedRule> rule_;
};

/// Rules, and the backends that they act on. A Testbed has one; this is for code that has its own
/// processes or threads on a real device.
class Injector {
 public:
  /// `seed` decides the rules that fire by chance. Any threads may use the injector at once.
  VERBSIM_DECL explicit Injector(std::uint64_t seed = 1);

  /// `backend` as one process on `host`, with its own counters and count of pinned memory. With
  /// `emulated`, the device also takes that profile's refusals, pinned bytes and statuses.
  [[nodiscard]] VERBSIM_DECL std::shared_ptr<Backend> wrap(
      std::shared_ptr<Backend> backend, Host host = {},
      const std::optional<Profile>& emulated = {}) const;

  /// Throws std::invalid_argument for a rule that makes no sense, or CannotInject.
  VERBSIM_DECL Fault inject(const Rule& rule) const;

  /// Each rule so far that has never fired and is not optional. A test with one tested nothing.
  [[nodiscard]] VERBSIM_DECL std::vector<std::string> unfired() const;

 private:
  friend class Testbed;

  std::uint64_t seed_;
  std::shared_ptr<detail::Injection> injection_;
  bool sees_packets_ = false;
  bool has_actors_ = false;
};

}  // namespace verbsim

#ifndef VERBSIM_SEPARATE_COMPILATION
#include <verbsim/inject/detail/injector_impl.hpp>
#endif
