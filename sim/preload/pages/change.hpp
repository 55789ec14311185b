#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <span>
#include <vector>
#include <verbsim/core/detail/call_site.hpp>

#include "preload/pages/keeper.hpp"

namespace verbsim::preload::pages {

/// One call that may change the memory under a region. Before the call, `save` what it may take
/// away. After it, say what it did. From the first pinned page that is named, the adapter waits.
class Change {
 public:
  /// Null if the call can concern no region, or is not the program's.
  static Keeper* keeper_for_call() {
    return nesting == 0 ? Keeper::current.load(std::memory_order_acquire) : nullptr;
  }

  /// `may_allocate` is false for a call that may come from inside an allocator.
  Change(Keeper& keeper, const char* call, bool may_allocate)
      : keeper_(keeper), cause_{call, detail::CallSite::now()}, may_allocate_(may_allocate) {}
  Change(const Change&) = delete;
  Change& operator=(const Change&) = delete;

  ~Change() {
    if (!engaged_) return;
    const int code = errno;
    {
      const std::scoped_lock lock{table_};
      for (Retained* retained : saved_) table_.release(*retained);
      saved_ = decltype(saved_){table_.pool()};
    }
    // Inside verbsim's own code, the listener's tables may be half changed.
    if (!lost_.empty() && keeper_.on_loss && may_allocate_ && has_lock_ &&
        keeper_.adapter_lock.depth() == 1)
      keeper_.on_loss(lost_);
    if (has_lock_) keeper_.adapter_lock.unlock();
    errno = code;
  }

  /// Whether any of it is pinned. If so, the adapter now waits.
  bool concerns(Range range, bool only_if_freed = false) {
    bool found = false;
    {
      const std::scoped_lock lock{table_};
      table_.each_visible(range, [&](const PageTable::Pin& pin, Range /*part*/) {
        found |= pin.freed || !only_if_freed;
      });
    }
    return found && engage();
  }

  /// The same for the pages that regions share with any file, seen by the program or not.
  bool may_concern_files() {
    if (concerns({0, UINT64_MAX})) return true;
    std::unique_lock lock{table_};
    const bool has_aliases = table_.has_aliases();
    lock.unlock();
    return has_aliases && engage();
  }

  /// Lets the adapter and the hooks go on during a call that runs the program's own code.
  template <class Call>
  auto meanwhile(Call call) {
    if (has_lock_) keeper_.adapter_lock.unlock();
    --nesting;
    const auto result = call();
    ++nesting;
    if (has_lock_) keeper_.adapter_lock.lock();
    return result;
  }

  template <class Visit>
  void each_mapping(Range range, Visit visit) const {
    keeper_.space.each_mapping(range, visit);
  }

  /// Shared pages get a second mapping, and private ones a copy.
  void save(Range range) {
    if (!concerns(range)) return;
    each_pinned_run(range, false, [&](Retained& retained) {
      std::uint64_t done = retained.original.start;
      each_mapping(retained.original, [&](const Mapping& mapping) {
        if (!mapping.shared || !alias(mapping.range, retained)) return;
        copy({done, mapping.range.start}, retained);
        done = mapping.range.end;
        const std::scoped_lock lock{table_};
        table_.note_alias(retained);
      });
      copy({done, retained.original.end}, retained);
    });
  }

  /// For pages that are known to be private, or that the call takes from every mapping.
  void save_copy(Range range, bool only_if_freed = false) {
    if (!concerns(range, only_if_freed)) return;
    each_pinned_run(range, only_if_freed,
                    [&](Retained& retained) { copy(retained.original, retained); });
  }

  /// For a mapping whose pages are about to leave their file. It may be one of our own.
  void save_from_file(Range range) {
    std::unique_lock lock{table_};
    const bool ours = table_.is_alias(range.start);
    lock.unlock();
    if (!ours) {
      save_copy(range);
      return;
    }
    const Retained own{range, map_pages(range.size())};
    if (own.address == 0) return;
    copy(range, own);
    syscall(SYS_mremap, own.address, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
            range.start);
  }

  /// The kernel never reclaims a pinned page, and a write takes back MADV_FREE.
  void keep_resident(Range range) {
    const std::scoped_lock lock{table_};
    table_.each_visible(range, [](PageTable::Pin& /*pin*/, Range part) {
      detail::populates(part.start, part.size(), MADV_POPULATE_WRITE);
    });
  }

  /// What has been saved of this range is now the adapter's alone.
  void lose(Range range = {0, UINT64_MAX}) {
    if (!engaged_) return;
    const std::scoped_lock lock{table_};
    for (Retained* retained : saved_) lose(range.within(retained->original), *retained);
  }

  /// The same for each saved page that is no longer in memory, as saving brought them all in.
  void lose_released() {
    if (!engaged_) return;
    const int code = errno;
    const std::scoped_lock lock{table_};
    for (Retained* retained : saved_) {
      std::uint64_t first = retained->original.start;
      for (std::uint64_t page = first; page < retained->original.end; page += page_bytes()) {
        unsigned char resident = 0;
        if (syscall(SYS_mincore, page, 1, &resident) != 0 || (resident & 1U) == 0) continue;
        lose({first, page}, *retained);
        first = page + page_bytes();
      }
      lose({first, retained->original.end}, *retained);
    }
    errno = code;
  }

  /// `concerns` must have been asked before the call.
  void move(Range from, std::uint64_t to) {
    if (!engaged_ || to == from.start) return;
    const std::scoped_lock lock{table_};
    if (table_.relocate(from, to, nullptr, cause_)) note_loss(from);
  }

  /// Before the call.
  void restrict(Range range) {
    if (!concerns(range)) return;
    const std::scoped_lock lock{table_};
    table_.each_visible(range, [](PageTable::Pin& pin, Range /*part*/) { pin.restrict(); });
  }

  void note_freed(Range range) {
    const std::scoped_lock lock{table_};
    table_.each_visible(range, [](PageTable::Pin& pin, Range /*part*/) { pin.freed = true; });
  }

 private:
  /// The lock's holder may be waiting for an allocator that our caller has locked. The adapter
  /// survives a change under its feet, so going on without the lock is the lesser harm.
  bool engage() {
    if (!std::exchange(engaged_, true)) has_lock_ = keeper_.adapter_lock.try_lock_for_a_second();
    return true;
  }

  /// Regions that overlap go on sharing their pages.
  template <class Fill>
  void each_pinned_run(Range range, bool only_if_freed, Fill fill) {
    const int code = errno;
    const std::size_t first = saved_.size();
    {
      const std::scoped_lock lock{table_};
      std::pmr::vector<Range> parts{table_.pool()};
      table_.each_visible(range, [&](const PageTable::Pin& pin, Range part) {
        if (pin.freed || !only_if_freed) parts.push_back(part);
      });
      std::ranges::sort(parts, {}, &Range::start);
      for (auto part = parts.begin(); part != parts.end();) {
        Range run = *part;
        for (; part != parts.end() && part->start <= run.end; ++part)
          run.end = std::max(run.end, part->end);
        saved_.push_back(&table_.retain(run));
      }
    }
    for (Retained* retained : std::span{saved_}.subspan(first)) {
      if (retained->address != 0) fill(*retained);
    }
    errno = code;
  }

  static std::uint64_t place_for(Range part, const Retained& retained) {
    return retained.address + (part.start - retained.original.start);
  }

  static bool alias(Range part, const Retained& retained) {
    const std::uint64_t place = place_for(part, retained);
    if (syscall(SYS_mremap, part.start, 0L, part.size(), MREMAP_MAYMOVE | MREMAP_FIXED, place) ==
        -1) {
      map_pages(part.size(), place);
      return false;
    }
    if (syscall(SYS_mprotect, place, part.size(), PROT_READ | PROT_WRITE) != 0)
      syscall(SYS_mprotect, place, part.size(), PROT_READ);
    return true;
  }

  void copy(Range part, const Retained& retained) const {
    constexpr std::uint64_t chunk = 1U << 20U;
    // `lose_released` needs every page to have been brought in, even where nothing is kept.
    if (!keeper_.keeps_contents && !part.empty())
      detail::populates(part.start, part.size(), MADV_POPULATE_READ);
    for (; keeper_.keeps_contents && !part.empty(); part.start += chunk) {
      const std::span into{detail::memory_at(place_for(part, retained)),
                           std::min(chunk, part.size())};
      keeper_.space.read(into, part.start);
      // A large region that was never written must not now take its size in memory.
      if (into.front() == std::byte{} &&
          std::memcmp(into.data(), into.data() + 1, into.size() - 1) == 0)
        syscall(SYS_madvise, into.data(), into.size(), MADV_DONTNEED);
    }
  }

  void lose(Range part, Retained& retained) {
    if (!part.empty() && table_.relocate(part, place_for(part, retained), &retained, cause_))
      note_loss(part);
  }

  void note_loss(Range range) {
    lost_ = lost_.empty()
                ? range
                : Range{std::min(lost_.start, range.start), std::max(lost_.end, range.end)};
  }

  Nested nested_;
  Keeper& keeper_;
  PageTable& table_ = keeper_.table;
  detail::PageLoss cause_;
  bool may_allocate_;
  bool engaged_ = false;
  bool has_lock_ = false;
  std::pmr::vector<Retained*> saved_{table_.pool()};
  Range lost_;
};

}  // namespace verbsim::preload::pages
