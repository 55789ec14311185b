#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <vector>
#include <verbsim/inject/detail/gid_table.hpp>
#include <verbsim/inject/detail/process.hpp>

namespace verbsim::detail {

/// `port-down`, `gid-change` and `device-fatal`, as one open context meets them. The rule book
/// holds what has befallen the adapter; each context catches up with it, and raises its own events.
class Incidents {
 public:
  struct Effects {
    std::function<void(const ibv_async_event&)> raise;
    std::function<void(ibv_qp*)> fail;
    std::function<void(Duration, std::function<void()>)> set_alarm;
  };

  Incidents(const InjectedProcess& process, ibv_context* context, Effects effects)
      : process_(process), book_(*process.book), context_(context), effects_(std::move(effects)) {
    if (const Profile* model = book_.owns_wire ? process.inner->profile(context) : nullptr) {
      const std::vector<ibv_device*> devices = process.inner->devices();
      adapter_ =
          static_cast<std::uint8_t>(std::ranges::find(devices, context->device) - devices.begin());
      first_port_index_ = static_cast<std::uint8_t>(adapter_ * model->port_count);
    }
    // What happened before the context was opened shows only in the adapter's state.
    follow_book();
    silent_ = false;
  }

  [[nodiscard]] bool dead() const { return dead_; }
  [[nodiscard]] bool is_down(std::uint8_t port) const {
    return std::ranges::any_of(lasting_, [port](const Lasting& one) {
      return one.incident->rule->spec.kind == Kind::port_down && one.incident->site.port == port;
    });
  }
  /// Null while it is the device's own.
  [[nodiscard]] const GidTable* gids(std::uint8_t port) const {
    const auto found = gids_.find(port);
    return found != gids_.end() ? &found->second : nullptr;
  }

  /// Counts a request that is about to be posted.
  void count(const ibv_qp& qp, const ibv_send_wr& wr) {
    if (!book_.has_any(incident_kinds)) return;
    Site site = process_.site(qp.qp_num, wr);
    site.adapter = adapter_;
    for (const Kind kind : {Kind::port_down, Kind::gid_change, Kind::device_fatal}) {
      if (ArmedRule* rule = book_.first_triggered(kind, site)) start(*rule, site);
    }
  }

  /// Does what the clock, or another context, has brought about since the last call.
  void catch_up() {
    if (lasting_.empty() && seen_ == book_.incidents.size() && !book_.has_any(incident_kinds))
      return;
    if (std::exchange(catching_up_, true)) return;
    Duration next = start_timed_rules();
    follow_book();
    for (const Lasting& one : lasting_) next = std::min(next, one.incident->until);
    catching_up_ = false;
    effects_.set_alarm(next, [this] { catch_up(); });
  }

 private:
  struct Lasting {
    const Incident* incident;
    std::optional<GidTable::Removed> gid{};
  };

  /// Returns when the next is due.
  Duration start_timed_rules() {
    Duration next = forever;
    for (ArmedRule& rule : book_.rules) {
      const RuleSpec& spec = rule.spec;
      if (!rule.active || !rule.timed() || spec.adapter.value_or(0) != adapter_) continue;
      Site site = process_.site();
      if (site.now < spec.from) next = std::min(next, spec.from);
      // Once for the host, however many processes it has.
      site.process = -2 - index_of(site.host);
      site.adapter = adapter_;
      site.port = spec.port.value_or(1);
      site.gid_index = spec.gid_index;
      const bool dated = spec.from != Duration{};
      if (dated && later_by(spec.from, spec.duration.value_or(forever)) < opened_at_) continue;
      if (site.port > port_count() || !rule.triggers(site)) continue;
      // However late a program notices, it ends on time.
      if (dated) site.now = spec.from;
      start(rule, site);
    }
    return next;
  }

  int port_count() {
    ibv_device_attr attr{};
    if (ports_ == 0 && process_.inner->query_device(context_, &attr) == 0)
      ports_ = attr.phys_port_cnt;
    return ports_;
  }

  void start(ArmedRule& rule, const Site& site) {
    const RuleSpec& spec = rule.spec;
    const bool lasts = spec.kind != Kind::gid_change || spec.until != forever;
    const Duration until = std::min(
        spec.until, later_by(site.now, spec.duration.value_or(lasts ? forever : Duration{})));
    book_.incidents.push_back({&rule, site, until});
    if (spec.kind == Kind::port_down) {
      book_.outages.push_back(
          {&rule, site.host, until, static_cast<std::uint8_t>(first_port_index_ + site.port - 1)});
    }
    book_.fire(rule, site, !book_.owns_wire,
               fmt::format("adapter {}, port {}, for {}", adapter_, site.port,
                           duration_text(until == forever ? forever : until - site.now)));
    book_.tell_watchers();
  }

  void follow_book() {
    const Duration now = process_.inner->now();
    for (; seen_ < book_.incidents.size(); ++seen_) {
      const Incident& incident = book_.incidents[seen_];
      if (incident.site.host != process_.host || incident.site.adapter != adapter_) continue;
      end_those_over(incident.site.now);
      begin(incident, now);
    }
    end_those_over(now);
  }

  void begin(const Incident& incident, Duration now) {
    const std::uint8_t port = incident.site.port;
    switch (incident.rule->spec.kind) {
      case Kind::port_down:
        if (!is_down(port)) tell(IBV_EVENT_PORT_ERR, port);
        lasting_.push_back({&incident});
        break;
      case Kind::gid_change: remove_gid(incident); break;
      default:
        if (dead_ || (silent_ && incident.over(now))) break;
        tell(IBV_EVENT_DEVICE_FATAL, 0);
        dead_ = true;
        for (const KnownQp* qp : process_.qps_of(context_)) effects_.fail(qp->native);
    }
  }

  void remove_gid(const Incident& incident) {
    const std::uint8_t port = incident.site.port;
    GidTable& table = gids_.try_emplace(port, *process_.inner, context_, port).first->second;
    const auto removed = table.remove(incident.site.gid_index);
    tell(IBV_EVENT_GID_CHANGE, port);
    if (!removed) return;
    lasting_.push_back({&incident, removed});
    for (KnownQp* qp : process_.qps_of(context_))
      qp->lost_its_gid |= qp->port == port && qp->gid_index == removed->shown_at;
  }

  void end_those_over(Duration now) {
    for (auto one = lasting_.begin(); one != lasting_.end();) {
      if (!one->incident->over(now)) {
        ++one;
        continue;
      }
      const Lasting ended = *one;
      one = lasting_.erase(one);
      const std::uint8_t port = ended.incident->site.port;
      if (ended.gid) gids_.at(port).add(*ended.gid);
      if (ended.gid || !is_down(port))
        tell(ended.gid ? IBV_EVENT_GID_CHANGE : IBV_EVENT_PORT_ACTIVE, port);
    }
  }

  void tell(ibv_event_type type, std::uint8_t port) const {
    if (silent_ || dead_) return;
    ibv_async_event event{};
    event.element.port_num = port;
    event.event_type = type;
    effects_.raise(event);
  }

  const InjectedProcess& process_;
  RuleBook& book_;
  ibv_context* context_;
  Effects effects_;
  Duration opened_at_ = process_.inner->now();
  std::uint8_t adapter_ = 0;
  std::uint8_t first_port_index_ = 0;
  int ports_ = 0;
  std::size_t seen_ = 0;
  std::vector<Lasting> lasting_;
  std::map<std::uint8_t, GidTable> gids_;
  bool silent_ = true;
  bool catching_up_ = false;
  bool dead_ = false;
};

}  // namespace verbsim::detail
