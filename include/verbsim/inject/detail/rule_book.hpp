#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/core/detail/thread_guard.hpp>
#include <verbsim/core/trace.hpp>
#include <verbsim/inject/detail/armed_rule.hpp>
#include <verbsim/inject/detail/discovery.hpp>

namespace verbsim::detail {

/// A QP on the simulated wire whose traffic is lost from one request on.
struct Cut {
  const ArmedRule* rule = nullptr;
  Duration until = forever;
  std::uint32_t first_psn = 0;
  std::optional<std::uint32_t> last_psn{};  // Of that request, once it has been sent.
};

/// A SEND on the simulated wire that never finds a receive.
struct Starvation {
  const ArmedRule* rule = nullptr;
  std::uint32_t psn = 0;
};

struct KnownQp {
  int process = 0;
  ibv_qp* native = nullptr;
  const ibv_context* context = nullptr;
  // What follows is forgotten at a reset.
  std::uint8_t port = 1;
  std::optional<std::uint8_t> gid_index{};  // As its program knows it.
  bool waits_forever_for_receives = false;
  bool lost_its_gid = false;
  std::optional<Cut> cut{};
  std::optional<Starvation> starved{};
};

/// One end of a packet's way. A port index counts from 0 through a host's adapters.
struct LinkEnd {
  Host host{};
  std::uint8_t port_index = 0;
  Direction direction = Direction::both;
};

/// A link that is down; with no host, every link.
struct Outage {
  const ArmedRule* rule = nullptr;
  std::optional<Host> host;
  Duration until = forever;
  std::optional<std::uint8_t> port_index{};

  [[nodiscard]] bool affects(const LinkEnd& end) const {
    const Direction lost = rule->spec.direction.value_or(Direction::both);
    return (!host || host == end.host) && (!port_index || port_index == end.port_index) &&
           (lost == Direction::both || lost == end.direction);
  }
};

/// One firing of a `port-down`, `gid-change` or `device-fatal` rule.
struct Incident {
  const ArmedRule* rule = nullptr;
  Site site;
  Duration until = forever;

  [[nodiscard]] bool over(Duration now) const { return !rule->active || now >= until; }
};

/// What an injector shares among its processes.
struct RuleBook {
  static std::uint64_t key(int host, std::uint32_t qp) {
    return static_cast<std::uint64_t>(host) << 32U | qp;
  }

  ThreadGuard mutex;
  std::uint64_t seed = 1;
  std::list<ArmedRule> rules;
  int processes = 0;
  /// Each live process's way to catch up with the rules and the incidents.
  std::map<int, std::function<void()>> watchers;

  TraceLog own_trace;
  TraceLog* trace = &own_trace;
  /// Whether packets pass through the injector, so that it can cause what it must else emulate.
  bool owns_wire = false;
  std::unordered_map<std::uint64_t, KnownQp> qps;
  std::vector<Outage> outages;
  std::deque<Incident> incidents;
  /// How many objects each call has made on each host, that still live.
  std::map<std::pair<Host, std::string_view>, std::uint64_t> objects;
  /// Some request may have had a bad key, which Soft-RoCE reports as it does a short receive.
  bool keys_in_doubt = false;
  /// For a report kept elsewhere. Requests are counted only on real devices.
  std::function<void(const ArmedRule&)> on_fire;
  std::function<void()> on_request;
  /// Only while the run's openings are being listed. Set it before a device is opened.
  std::optional<Discovery> survey;

  template <class Visit>
  void each(Kind kind, Visit visit) {
    std::ranges::for_each(rules, [&](ArmedRule& rule) {
      if (rule.active && rule.spec.kind == kind) visit(rule);
    });
  }

  [[nodiscard]] bool has(Kind kind) const { return has_any(kinds({kind})); }
  [[nodiscard]] bool has_any(KindSet set) const {
    return std::ranges::any_of(rules, [set](const ArmedRule& rule) {
      return rule.active && contains(set, rule.spec.kind);
    });
  }

  KnownQp* find_qp(int host, std::uint32_t number) {
    const auto found = qps.find(key(host, number));
    return found != qps.end() ? &found->second : nullptr;
  }

  void tell_watchers() const {
    for (const auto& [process, catch_up] : watchers) catch_up();
  }

  /// Every rule of the kind counts the operation, and the first that picks it is returned.
  ArmedRule* first_triggered(Kind kind, const Site& site) {
    ArmedRule* first = nullptr;
    each(kind, [&](ArmedRule& rule) {
      if (rule.timed() || !rule.triggers(site)) return;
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

  /// When the link is next up; `now` if it is.
  Duration link_up_at(const LinkEnd& end, Duration now) {
    std::erase_if(outages,
                  [now](const Outage& past) { return !past.rule->active || past.until <= now; });
    Duration up = now;
    for (const Outage& outage : outages) {
      if (outage.affects(end)) up = std::max(up, outage.until);
    }
    return up;
  }
};

}  // namespace verbsim::detail
