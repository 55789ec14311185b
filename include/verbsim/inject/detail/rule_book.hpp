#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/core/trace.hpp>
#include <verbsim/inject/detail/armed_rule.hpp>

namespace verbsim::detail {

/// A QP on the simulated wire whose traffic is lost from one request on.
struct Cut {
  const ArmedRule* rule = nullptr;
  Duration until = forever;
  std::uint32_t first_psn = 0;
  std::optional<std::uint32_t> last_psn{};  // Of that request, once it has been sent.
};

struct WireQp {
  int process = 0;
  std::optional<Cut> cut{};
};

/// A link that is down; with no host, every link.
struct Outage {
  const ArmedRule* rule = nullptr;
  std::optional<Host> host;
  Duration until = forever;
};

/// What an injector shares among its processes.
struct RuleBook {
  static std::uint64_t key(int host, std::uint32_t qp) {
    return static_cast<std::uint64_t>(host) << 32U | qp;
  }

  /// Recursive, because actors take turns on one thread and may do so while it is held.
  std::recursive_mutex mutex;
  std::uint64_t seed = 1;
  std::list<ArmedRule> rules;
  int processes = 0;
  /// Each live process's way to start watching its data path.
  std::unordered_map<int, std::function<void()>> watchers;

  Trace own_trace;
  Trace* trace = &own_trace;
  /// Whether packets pass through the injector, so that it can cause what it must else emulate.
  bool owns_wire = false;
  std::unordered_map<std::uint64_t, WireQp> wire_qps;
  std::vector<Outage> outages;
  /// Some request may have had a bad key, which Soft-RoCE reports as it does a short receive.
  bool keys_in_doubt = false;
  /// For a report kept elsewhere. Requests are counted only on real devices.
  std::function<void(const ArmedRule&)> on_fire;
  std::function<void()> on_request;

  template <class Visit>
  void each(Kind kind, Visit visit) {
    std::ranges::for_each(rules, [&](ArmedRule& rule) {
      if (rule.active && rule.spec.kind == kind) visit(rule);
    });
  }

  [[nodiscard]] bool has(Kind kind) const {
    return std::ranges::any_of(
        rules, [kind](const ArmedRule& rule) { return rule.active && rule.spec.kind == kind; });
  }

  /// Every rule of the kind counts the operation, and the first that picks it is returned.
  ArmedRule* first_triggered(Kind kind, const Site& site) {
    ArmedRule* first = nullptr;
    each(kind, [&](ArmedRule& rule) {
      if (!rule.triggers(site)) return;
      if (first != nullptr) rule.refund(site.process);
      if (first == nullptr) first = &rule;
    });
    return first;
  }

  void fire(ArmedRule& rule, const Site& site, bool emulated, std::string what) const {
    ++rule.fired;
    rule.emulated |= emulated;
    if (on_fire) on_fire(rule);
    trace->record({site.now, index_of(site.host), site.qp, Traced::fault, name(rule.spec.kind), 0,
                   0, std::move(what)});
  }

  /// When the host's link is next up; `now` if it is.
  Duration link_up_at(Host host, Duration now) {
    std::erase_if(outages,
                  [now](const Outage& past) { return !past.rule->active || past.until <= now; });
    Duration up = now;
    for (const Outage& outage : outages) {
      if (!outage.host || outage.host == host) up = std::max(up, outage.until);
    }
    return up;
  }
};

}  // namespace verbsim::detail
