// Where each region's pages now are.
#pragma once

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory_resource>
#include <mutex>
#include <set>
#include <vector>
#include <verbsim/core/detail/pinned_pages.hpp>

#include "preload/pages/raw_memory.hpp"

namespace verbsim::preload::pages {

/// How deep this thread is in a call that changes memory, or in the code that follows such calls.
/// Only the outermost one is the program's.
inline thread_local int nesting = 0;

struct Nested {
  Nested() { ++nesting; }
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --nesting; }
};

/// A mapping that the program does not know of, for pages that it has given up.
struct Retained {
  Range original;
  std::uint64_t address = 0;  // 0 if there was no room for it.
  std::size_t users = 1;
};

/// Its methods need its lock, under which nothing else is ever locked or allocated.
class PageTable {
 public:
  /// Consecutive pages of one region.
  struct Run {
    std::uint64_t size = 0;
    std::uint64_t address = 0;
    Retained* retained = nullptr;  // Null while the program can still see them.
  };

  class Pin final : public detail::PinnedPages {
   public:
    Pin(PageTable& table, Range range) : table_(table), runs_(&table.pool_) {
      const std::scoped_lock lock{table_};
      table_.enter(*this, range.start, runs_[range.start] = {range.size(), range.start});
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;
    ~Pin() override {
      const std::scoped_lock lock{table_};
      for (const auto& [start, run] : runs_) table_.withdraw(*this, start, run);
      runs_.clear();
    }

    Extent extent_at(std::uint64_t address, std::uint64_t length) override {
      const std::scoped_lock lock{table_};
      const auto& [start, run] = *std::prev(runs_.upper_bound(address));
      length = std::min(length, start + run.size - address);
      if (run.retained != nullptr && run.retained->address == 0)
        return {{detail::memory_at(1), std::min(length, page_bytes() - 1)}, true, true};
      return {{detail::memory_at(run.address + (address - start)), length},
              restricted_ && run.retained == nullptr,
              run.address != start};
    }

    detail::PageLoss loss() override {
      const std::scoped_lock lock{table_};
      return loss_;
    }

    void restrict() {
      restricted_ = true;
      in_place_ = false;
    }

    /// Some of it has been given to free(), so the allocator may release its pages.
    bool freed = false;

   private:
    friend PageTable;

    PageTable& table_;
    std::pmr::map<std::uint64_t, Run> runs_;  // By the address that they were registered at.
    detail::PageLoss loss_;
    bool restricted_ = false;
  };

  void lock() {
    ++nesting;
    while (locked_.test_and_set(std::memory_order_acquire)) sched_yield();
  }
  void unlock() {
    locked_.clear(std::memory_order_release);
    --nesting;
  }

  std::pmr::memory_resource* pool() { return &pool_; }

  /// Visits each region with the part of `range` at which the program can see its pages.
  template <class Visit>
  void each_visible(Range range, Visit visit) const {
    each_place(range, [&](const Place& place, Range part) { visit(*place.pin, part); });
  }

  /// The pages in `range` are now at `address`, and with `retained` out of the program's sight.
  /// True if any was pinned.
  bool relocate(Range range, std::uint64_t address, Retained* retained, detail::PageLoss cause) {
    std::pmr::vector<std::pair<Place, Range>> found{&pool_};
    each_place(range, [&](const Place& place, Range part) { found.emplace_back(place, part); });
    for (const auto& [place, part] : found) {
      Pin& pin = *place.pin;
      const Run whole = pin.runs_.extract(place.start).mapped();
      withdraw(pin, place.start, whole);
      const auto add = [&](Range old, std::uint64_t now_at, Retained* kept) {
        const std::uint64_t start = place.start + (old.start - whole.address);
        if (!old.empty()) enter(pin, start, pin.runs_[start] = {old.size(), now_at, kept});
      };
      add({whole.address, part.start}, whole.address, nullptr);
      add(part, address + (part.start - range.start), retained);
      add({part.end, whole.address + whole.size}, part.end, nullptr);
      pin.in_place_ = false;
      if (!pin.loss_) pin.loss_ = cause;
    }
    return !found.empty();
  }

  Retained& retain(Range original) {
    return *std::pmr::polymorphic_allocator<>{&pool_}.new_object<Retained>(
        Retained{original, map_pages(original.size())});
  }

  /// It holds a second mapping of shared pages, which their file may yet lose.
  void note_alias(const Retained& retained) {
    aliases_[retained.address] = retained.original.size();
  }
  [[nodiscard]] bool has_aliases() const { return !aliases_.empty(); }
  [[nodiscard]] bool is_alias(std::uint64_t address) const {
    const auto after = aliases_.upper_bound(address);
    return after != aliases_.begin() &&
           address - std::prev(after)->first < std::prev(after)->second;
  }

  void release(Retained& retained) {
    if (--retained.users != 0) return;
    aliases_.erase(retained.address);
    if (retained.address != 0) syscall(SYS_munmap, retained.address, retained.original.size());
    std::pmr::polymorphic_allocator<>{&pool_}.delete_object(&retained);
  }

 private:
  /// Among runs of about one size, those that overlap a range start near it.
  struct Place {
    std::uint64_t rounded_size = 0;
    std::uint64_t address = 0;
    Pin* pin = nullptr;
    std::uint64_t start = 0;
    std::uint64_t size = 0;

    auto operator<=>(const Place&) const = default;
  };

  static Place place_of(Pin& pin, std::uint64_t start, const Run& run) {
    return {std::bit_ceil(run.size), run.address, &pin, start, run.size};
  }

  void enter(Pin& pin, std::uint64_t start, const Run& run) {
    if (run.retained != nullptr) {
      ++run.retained->users;
    } else {
      visible_.insert(place_of(pin, start, run));
    }
  }

  void withdraw(Pin& pin, std::uint64_t start, const Run& run) {
    if (run.retained != nullptr) {
      release(*run.retained);
    } else {
      visible_.erase(place_of(pin, start, run));
    }
  }

  template <class Visit>
  void each_place(Range range, Visit visit) const {
    for (auto place = visible_.begin(); place != visible_.end() && !range.empty();) {
      const std::uint64_t size = place->rounded_size;
      place = visible_.lower_bound({size, range.start - std::min(range.start, size)});
      for (const auto last = visible_.lower_bound({size, range.end}); place != last; ++place) {
        const Range part = range.within({place->address, place->address + place->size});
        if (!part.empty()) visit(*place, part);
      }
      place = visible_.lower_bound({size + 1});
    }
  }

  std::atomic_flag locked_;
  RawMemory raw_;
  std::pmr::unsynchronized_pool_resource pool_{&raw_};
  std::pmr::set<Place> visible_{&pool_};
  std::pmr::map<std::uint64_t, std::uint64_t> aliases_{&pool_};  // Sizes, by address.
};

}  // namespace verbsim::preload::pages
