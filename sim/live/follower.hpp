#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <verbsim/model/cluster.hpp>
#include "live/journal.hpp"

namespace verbsim::live {

/// Applies the journal to the model that one host's adapters read.
class Follower {
 public:
  /// `origin` is the steady time from which the model's times count.
  Follower(const Journal& journal, model::Cluster& cluster, int host, Duration origin)
      : journal_(journal), cluster_(cluster), host_(host), origin_(origin) {}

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
