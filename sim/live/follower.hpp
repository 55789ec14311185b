#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <verbsim/model/cluster.hpp>
#include "live/journal.hpp"
#include "live/slots.hpp"

namespace verbsim::live {

/// Applies the journal to the model that one host's adapters read.
class Follower {
 public:
  /// `origin` is the steady time from which the model's times count.
  Follower(const Journal& journal, model::Cluster& cluster, int host, Duration origin)
      : journal_(journal), cluster_(cluster), host_(host), origin_(origin) {
    cluster.holds_gids = [this](const model::Change& change) { return holds_gids(change); };
  }
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower() = default;

  /// Sees each entry first, and returns whether to apply it.
  std::function<bool(const Record&)> on_entry = [](const Record&) { return true; };
  /// Is called when an entry's change has been made.
  std::function<void(const Record&)> on_change = [](const Record&) {};

  void catch_up() {
    for (const Record& record : journal_.read(position_)) {
      move_on_to(record.time);
      if (!on_entry(record)) continue;
      if (record.type == Record::Type::end) cluster_.end(record.id);
      if (record.what != Impairs::nothing) scheduled_.emplace(record.from, record);
    }
    move_on_to(steady_now());
  }

  /// How many entries it has read.
  [[nodiscard]] std::uint64_t position() const { return position_; }
  /// The steady time at which a change is next to start.
  [[nodiscard]] Duration next_start() const {
    return scheduled_.empty() ? forever : scheduled_.begin()->first;
  }

 private:
  /// The first process to ask decides, so that all show the same table.
  bool holds_gids(const model::Change& change) const {
    if (change.host && change.host != Host{host_}) return false;
    std::atomic<std::uint64_t>& verdicts = journal_.counts_of(change.period.cause).gids_held;
    const std::uint64_t held = std::uint64_t{1} << static_cast<unsigned>(host_ % 32 * 2);
    const std::uint64_t known = held << 1U;
    std::uint64_t all = verdicts;
    if ((all & known) != 0) return (all & held) != 0;
    bool found = cluster_.host(Host{host_}).counters().holds_gids(change.adapter);
    SlotTable{journal_, host_}.each_alive([&](const Slot& slot, SlotId /*id*/) {
      found |= slot.counters.holds_gids(change.adapter);
    });
    while ((all & known) == 0) {
      if (verdicts.compare_exchange_weak(all, all | known | (found ? held : 0))) return found;
    }
    return (all & held) != 0;
  }

  void move_on_to(Duration time) {
    while (next_start() <= time) {
      const Record record = scheduled_.extract(scheduled_.begin()).mapped();
      if (cluster_.apply(record.change(origin_))) on_change(record);
    }
    cluster_.advance(Host{host_}, time - origin_);
  }

  const Journal& journal_;
  model::Cluster& cluster_;
  int host_;
  Duration origin_;
  std::uint64_t position_ = 0;
  std::multimap<Duration, Record> scheduled_;
};

}  // namespace verbsim::live
