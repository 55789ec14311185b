#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <utility>
#include <vector>
#include <verbsim/core/units.hpp>

namespace verbsim::detail {

/// Things to do, by time and then in the order that they were added. The earliest is kept out of
/// the heap, so a burst in which each leads to the next never touches it.
template <class Thing>
class EventQueue {
 public:
  [[nodiscard]] Duration next_time() const {
    if (has_first_) return first_.time;
    return later_.empty() ? forever : later_.top().time;
  }

  void add(Duration time, Thing thing) {
    if (time >= next_time()) {
      defer({time, ++serial_, thing});
      return;
    }
    if (std::exchange(has_first_, true)) defer(first_);
    first_.time = time;
    first_.serial = ++serial_;
    first_.thing = thing;
  }

  Thing take() { return std::exchange(has_first_, false) ? first_.thing : take_deferred(); }

 private:
  struct Entry {
    Duration time{};
    std::uint64_t serial = 0;
    Thing thing{};

    bool operator>(const Entry& other) const {
      return time != other.time ? time > other.time : serial > other.serial;
    }
  };

  [[gnu::flatten, gnu::noinline]] void defer(const Entry& entry) { later_.push(entry); }
  [[gnu::flatten, gnu::noinline]] Thing take_deferred() {
    const Thing thing = later_.top().thing;
    later_.pop();
    return thing;
  }

  bool has_first_ = false;
  Entry first_;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> later_;
  std::uint64_t serial_ = 0;
};

}  // namespace verbsim::detail
