#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/core/backend.hpp>
#include <verbsim/inject/detail/refusing_backend.hpp>
#include <verbsim/inject/detail/rule_book.hpp>
#include <verbsim/inject/detail/rule_checks.hpp>
#include <verbsim/inject/detail/wire_faults.hpp>
#include <verbsim/inject/rule.hpp>

namespace verbsim {

class Testbed;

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
  [[nodiscard]] std::uint64_t fired() const {
    const std::scoped_lock lock{book_->mutex};
    return rule_->fired;
  }

  /// Whether the injector stood in for the device, instead of making the device fail.
  [[nodiscard]] bool emulated() const {
    const std::scoped_lock lock{book_->mutex};
    return rule_->emulated;
  }

 private:
  friend class Injector;

  Fault(const std::shared_ptr<detail::RuleBook>& book, detail::ArmedRule& rule)
      : book_(book), rule_(&rule, [book](detail::ArmedRule* ended) {
          const std::scoped_lock lock{book->mutex};
          ended->active = false;
          if (detail::contains(detail::incident_kinds, ended->spec.kind)) book->tell_watchers();
        }) {}

  std::shared_ptr<detail::RuleBook> book_;
  std::shared_ptr<detail::ArmedRule> rule_;
};

/// Rules, and the backends that they act on. A Testbed has one; this is for code that has its own
/// processes or threads on a real device.
class Injector {
 public:
  explicit Injector(std::uint64_t seed = 1) { book_->seed = seed; }

  /// `backend` as one process on `host`, with counters and a memlock ledger of its own.
  /// With `emulated_profile`, the device also takes that model's refusals, pinned bytes and
  /// statuses.
  [[nodiscard]] std::shared_ptr<Backend> wrap(
      std::shared_ptr<Backend> backend, Host host = {},
      const std::optional<Profile>& emulated_profile = {}) const {
    const std::scoped_lock lock{book_->mutex};
    return std::make_shared<detail::RefusingBackend>(detail::InjectedProcess{
        book_, std::move(backend), book_->processes++, host, emulated_profile});
  }

  /// Throws std::invalid_argument for a rule that makes no sense, or CannotInject.
  Fault inject(const Rule& rule) const {
    const detail::RuleSpec& spec = rule.spec_;
    detail::check_whole_rule(spec);
    const std::scoped_lock lock{book_->mutex};
    if (detail::is_wire_fault(spec.kind) && !book_->owns_wire) {
      throw CannotInject{fmt::format("{} acts on packets, which only the simulated fabric exposes",
                                     name(spec.kind))};
    }
    if (spec.process) throw CannotInject{"'process' is for verbsim exec; here, select by host"};
    if (spec.kind == Kind::kill)
      throw CannotInject{"kill is for verbsim exec; here, a partition takes a peer away"};
    const std::uint64_t seed = book_->seed * 0x9e3779b97f4a7c15U + book_->rules.size();
    Fault fault{book_, book_->rules.emplace_back(spec, seed)};
    book_->tell_watchers();
    return fault;
  }

  /// Each rule so far that has never fired and is not optional. A test with one tested nothing.
  [[nodiscard]] std::vector<std::string> unfired() const {
    const std::scoped_lock lock{book_->mutex};
    std::vector<std::string> idle;
    for (const detail::ArmedRule& rule : book_->rules) {
      if (rule.fired == 0 && !rule.spec.optional) idle.push_back(detail::rule_text(rule.spec));
    }
    return idle;
  }

 private:
  friend class Testbed;

  std::shared_ptr<detail::RuleBook> book_ = std::make_shared<detail::RuleBook>();
};

}  // namespace verbsim
