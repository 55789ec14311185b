// glibc's allocator gives pages back by system calls that cannot be interposed, so what free() and
// realloc() will do is read from the block's chunk.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "preload/pages/change.hpp"

// NOLINTNEXTLINE(*-reserved-identifier, *-identifier-naming): glibc's record of the break.
extern "C" void* __curbrk;

namespace verbsim::preload::pages {

class Chunk {
 public:
  explicit Chunk(const void* block) : start_(reinterpret_cast<std::uintptr_t>(block) - header) {}

  [[nodiscard]] std::uint64_t size() const { return word(start_ + 8) & ~flags; }
  [[nodiscard]] bool has_own_mapping() const { return (word(start_ + 8) & is_mapped) != 0; }
  [[nodiscard]] bool is_in_main_heap() const { return (word(start_ + 8) & of_other_arena) == 0; }
  [[nodiscard]] Range pages() const { return Range::around(start_, size()); }
  [[nodiscard]] Range own_mapping() const { return {start_ - word(start_), start_ + size()}; }

  /// The free memory that it will be part of, if that may reach the end of its heap.
  [[nodiscard]] Range top_of_heap() const {
    const std::uint64_t next = start_ + size();
    const std::uint64_t end = next + (word(next + 8) & ~flags);
    const bool last = is_in_main_heap() ? end == heap_end() : end % page_bytes() == 0;
    const std::uint64_t free_before = (word(start_ + 8) & previous_in_use) != 0 ? 0 : word(start_);
    return last ? Range::around(start_ - free_before, end - (start_ - free_before)) : Range{};
  }

  /// Not sbrk(0). UCX's replacement sets the break again, which can undo another thread's growth.
  static std::uint64_t heap_end() {
    return reinterpret_cast<std::uintptr_t>(
        std::atomic_ref{__curbrk}.load(std::memory_order_relaxed));
  }

 private:
  static constexpr std::uint64_t header = 16;
  static constexpr std::uint64_t previous_in_use = 1;
  static constexpr std::uint64_t is_mapped = 2;
  static constexpr std::uint64_t of_other_arena = 4;
  static constexpr std::uint64_t flags = 7;

  static std::uint64_t word(std::uint64_t address) {
    return *reinterpret_cast<const std::uint64_t*>(detail::memory_at(address));
  }

  std::uint64_t start_;
};

/// The header of a heap of any arena but the main one.
struct ThreadHeap {
  static constexpr std::uint64_t alignment = 64U << 20U;

  /// Null if heaps are laid out in another way, as they are on huge pages.
  static const ThreadHeap* holding(std::uint64_t address) {
    const std::uint64_t start = address - address % alignment;
    const auto* heap = reinterpret_cast<const ThreadHeap*>(detail::memory_at(start));
    return detail::populates(start, 1, MADV_POPULATE_READ) && heap->size <= alignment &&
                   address < start + heap->size
               ? heap
               : nullptr;
  }

  [[nodiscard]] Range pages() const {
    return Range::around(reinterpret_cast<std::uintptr_t>(this), size);
  }

  const void* arena;
  const ThreadHeap* previous;
  std::uint64_t size;
};

/// The most free memory that has been seen to stay at the end of a heap. Only mallopt lowers
/// the threshold for trimming, and knowing it spares a copy each time that a cached buffer is
/// freed.
inline std::atomic<std::uint64_t> largest_untrimmed = 0;

/// A call of free() or realloc(). Make it before the call.
class HeapCall {
 public:
  /// Smaller blocks go to the allocator's caches, and release nothing.
  static constexpr std::uint64_t smallest_chunk = 2048;

  /// `new_size` is 0 for free().
  HeapCall(Change& change, Chunk chunk, std::size_t new_size)
      : change_(change), frees_(new_size == 0) {
    if (chunk.has_own_mapping()) {
      mapping_ = chunk.own_mapping();
      change.concerns(mapping_);
      change.save_copy(
          {frees_ ? mapping_.start : Range::around(mapping_.start, new_size).end, mapping_.end});
      return;
    }
    if (chunk.size() >= smallest_chunk) change.note_freed(chunk.pages());
    top_ = chunk.top_of_heap();
    in_main_heap_ = chunk.is_in_main_heap();
    teaches_ = frees_ && chunk.size() >= smallest_chunk;
    saved_ = top_.size() > largest_untrimmed.load(std::memory_order_relaxed);
    if (!in_main_heap_ && !top_.empty()) prepare_in_thread_heap();
    if (saved_) change.save_copy(top_, true);
  }

  /// `result` is realloc's.
  void finish(const void* result) {
    if (!frees_ && result == nullptr) return;
    if (mapping_.empty()) {
      if (!top_.empty()) finish_in_heap();
      return;
    }
    // realloc moves such a block with mremap.
    const Range now =
        frees_ || !Chunk{result}.has_own_mapping() ? Range{} : Chunk{result}.own_mapping();
    const std::uint64_t kept = std::min(now.size(), mapping_.size());
    change_.lose({mapping_.start + kept, mapping_.end});
    change_.move({mapping_.start, mapping_.start + kept}, now.start);
  }

 private:
  /// A heap that falls empty is unmapped whatever its size, and those before it are trimmed.
  void prepare_in_thread_heap() {
    const bool falls_empty = top_.start % ThreadHeap::alignment == 0;
    const ThreadHeap* heap = saved_ || falls_empty ? ThreadHeap::holding(top_.start) : nullptr;
    if (heap == nullptr) return;
    if (!falls_empty || heap->previous == nullptr) {
      if (heap->pages().end == top_.end) lasting_heap_ = heap;
      return;
    }
    saved_ = true;
    for (heap = heap->previous; heap != nullptr; heap = heap->previous)
      change_.save_copy(heap->pages(), true);
  }

  void finish_in_heap() {
    if (!in_main_heap_) {
      if (saved_ && teaches_ && lasting_heap_ != nullptr && lasting_heap_->pages().end == top_.end)
        largest_untrimmed = top_.size();
      change_.lose_released();
      return;
    }
    const Range trimmed{Chunk::heap_end(), top_.end};
    if (trimmed.empty() && saved_ && teaches_) largest_untrimmed = top_.size();
    change_.lose(trimmed);
    // Any that are left were not expected to go, and become zeros.
    change_.save_copy(trimmed);
    change_.lose(trimmed);
  }

  Change& change_;
  bool frees_;
  Range mapping_;
  Range top_;
  const ThreadHeap* lasting_heap_ = nullptr;
  bool in_main_heap_ = false;
  bool teaches_ = false;
  bool saved_ = false;
};

}  // namespace verbsim::preload::pages
