#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <verbsim/core/detail/ring.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim::detail::sim {

struct Qp;

struct Cqe {
  ibv_wc wc{};
  Qp* qp = nullptr;              // Null once the QP is reset or gone.
  std::uint32_t send_slots = 0;  // Freed when this entry is polled.
  bool solicited = false;
  Duration time{};
};

/// A CQ's entries. Those of a QP that has been reset or destroyed are dealt with when a poll comes
/// to them, since searching the ring for each such QP would take quadratic time.
class CqeRing {
 public:
  [[nodiscard]] std::size_t size() const { return entries_.size() - (purges_ ? orphans_ : 0); }
  [[nodiscard]] bool empty() const { return size() == 0; }

  Cqe& extend() { return entries_.extend(); }

  Cqe& front() {
    if (orphans_ != 0) settle_front();
    return entries_.front();
  }
  void pop_front() {
    entries_.pop_front();
    ++popped_;
  }

  template <class Wanted>
  bool any_of_last(std::size_t count, Wanted wanted) {
    for (std::size_t i = entries_.size(); i-- > 0 && count > 0;) {
      if (purges_ && is_orphan(i)) continue;
      if (wanted(entries_[i])) return true;
      --count;
    }
    return false;
  }

  /// The QP's `count` entries lose their QP, or with `purge` are never polled.
  void disown(const Qp* qp, std::size_t count, bool purge) {
    if (count == 0) return;
    purges_ = purge;
    orphans_ += count;
    disowned_before_[qp] = popped_ + entries_.size();
    if (2 * orphans_ > entries_.size()) settle_all();
  }

 private:
  using Positions = std::unordered_map<const Qp*, std::uint64_t>;

  bool is_orphan(std::size_t index) {
    const auto found = disowned_before_.find(entries_[index].qp);
    return found != disowned_before_.end() && popped_ + index < found->second;
  }

  [[gnu::noinline]] void settle_front() {
    while (orphans_ != 0 && is_orphan(0)) {
      entries_.front().qp = nullptr;
      if (purges_) pop_front();
      if (--orphans_ == 0) disowned_before_ = Positions{};
    }
  }

  void settle_all() {
    std::size_t kept = 0;
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      const bool orphan = is_orphan(i);
      if (orphan) entries_[i].qp = nullptr;
      if (!orphan || !purges_) entries_[kept++] = entries_[i];
    }
    entries_.truncate(kept);
    orphans_ = 0;
    disowned_before_ = Positions{};
  }

  Ring<Cqe> entries_;
  std::uint64_t popped_ = 0;
  std::size_t orphans_ = 0;
  bool purges_ = false;
  // A position, as a QP that is reset, or a new one at its address, may add entries later.
  Positions disowned_before_;
};

}  // namespace verbsim::detail::sim
