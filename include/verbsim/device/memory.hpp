#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/device/numbered_table.hpp>
#include <verbsim/device/objects.hpp>
#include <verbsim/device/pinning.hpp>

namespace verbsim::detail::sim {

/// Why memory may not be touched; empty if it may.
struct Violation {
  std::string reason{};
  bool out_of_range = false;  // The key itself is good.

  explicit operator bool() const { return !reason.empty(); }
};

/// On whose behalf memory is touched.
struct Reach {
  const ibv_pd* pd = nullptr;
  bool may_fault = true;  // The adapter does on-demand paging for this operation.
};

/// Whether a range lies within `size` bytes from `start`.
constexpr bool lies_within(std::uint64_t address, std::uint64_t length, std::uint64_t start,
                           std::uint64_t size) {
  return address - start <= size && length <= size - (address - start);
}

/// An adapter's regions. Every byte that it reads or writes is checked here first.
class Memory {
 public:
  explicit Memory(int host) { number_keys_for(static_cast<std::uint32_t>(host)); }

  /// Owners start apart, so that using the wrong side's key fails.
  void number_keys_for(std::uint32_t owner) { next_index_ = 0x100 + owner * 0x400; }

  /// Regions and windows share the indices, which are all but a key's last byte.
  std::uint32_t fresh_key() {
    std::uint32_t key = 0;
    do {
      ++next_index_;
      key = next_index_ << 8U | (next_index_ * 29 & 0xffU);
    } while (key == 0 || find(key) != nullptr);
    return key;
  }

  Mr& add(std::unique_ptr<Mr> region, std::uint32_t key) {
    Mr& added = regions_.add(key, std::move(region));
    added.lkey = added.rkey = added.handle = key;
    if (!added.on_demand()) by_place_.insert(place_of(added));
    return added;
  }
  std::unique_ptr<Mr> remove(const Mr& region) {
    if (!region.on_demand()) by_place_.erase(place_of(region));
    return regions_.remove(region.handle);
  }
  void remove_all(const ibv_context* context) {
    std::erase_if(by_place_,
                  [&](const Place& place) { return find(place.key)->context == context; });
    regions_.remove_if([&](const Mr& region) { return region.context == context; });
  }
  [[nodiscard]] Mr* find(std::uint32_t key) const { return regions_.find(key); }
  [[nodiscard]] std::size_t region_count() const { return regions_.size(); }

  /// Hardware has the old pages pinned, so traffic goes on but no longer touches these addresses.
  void note_unmapped(Range gone) {
    for (auto place = by_place_.begin(); place != by_place_.end();) {
      const std::uint64_t size = place->rounded_size;
      place = by_place_.lower_bound({size, gone.start - std::min(gone.start, size), 0});
      const auto last = by_place_.lower_bound({size, gone.end, 0});
      for (; place != last; ++place) punch(*find(place->key), gone);
      place = by_place_.lower_bound({size + 1, 0, 0});
    }
  }

  [[nodiscard]] Violation check(Reach reach, const ibv_sge& range, unsigned access) const {
    return check(find(range.lkey), reach, range, access);
  }

  /// Checks every SGE that has any bytes.
  [[nodiscard]] Violation check(Reach reach, std::span<const ibv_sge> list, unsigned access) const {
    for (const ibv_sge& sge : list) {
      if (Violation violation = sge.length != 0 ? check(reach, sge, access) : Violation{})
        return violation;
    }
    return {};
  }

  Violation scatter(Reach reach, std::span<const ibv_sge> list, std::uint64_t offset,
                    std::span<const std::byte> bytes) {
    return walk(reach, list, offset, bytes.size(), IBV_ACCESS_LOCAL_WRITE,
                [&](std::span<std::byte> piece) {
                  store_in_order(piece, bytes.data());
                  bytes = bytes.subspan(piece.size());
                });
  }

  /// `bytes` holds until the next call.
  Violation gather(Reach reach, std::span<const ibv_sge> list, std::uint64_t offset,
                   std::uint64_t length, std::span<const std::byte>& bytes) {
    joined_.clear();
    return walk(reach, list, offset, length, 0, [&](std::span<std::byte> piece) {
      if (piece.size() != length) joined_.insert(joined_.end(), piece.begin(), piece.end());
      bytes = joined_.empty() ? piece : std::span{joined_};
    });
  }

  /// Where some of a buffer's bytes are. Null unless its region is an ordinary one that allows it.
  [[nodiscard]] std::byte* routine_bytes(const ibv_pd* pd, const ibv_sge& buffer,
                                         std::uint64_t offset, std::uint64_t length,
                                         unsigned access) const {
    const Mr* region = find(buffer.lkey);
    const std::uint64_t address = buffer.addr + offset;
    const bool routine = region != nullptr && region->pd == pd &&
                         (region->access & (access | IBV_ACCESS_ON_DEMAND)) == access &&
                         region->unmapped.empty() && offset + length <= buffer.length &&
                         lies_within(address, length, region->iova, region->length);
    return routine ? memory_at(address_of(*region, address)) : nullptr;
  }

  /// Programs spin on a message's last bytes and then read the rest, and memcpy keeps no order.
  static void store_in_order(std::span<std::byte> to, const std::byte* from) {
    std::array<std::byte, 8> tail{};
    if (to.size() < tail.size()) {
      std::copy_n(from, to.size(), to.data());
      return;
    }
    // A lent payload may overlap its target.
    const std::size_t body = to.size() - tail.size();
    std::memcpy(tail.data(), from + body, tail.size());
    std::memmove(to.data(), from, body);
    std::atomic_thread_fence(std::memory_order_release);
    std::memcpy(to.data() + body, tail.data(), tail.size());
  }

  /// The address has passed `check`, and is aligned.
  std::uint64_t& word_at(std::uint32_t key, std::uint64_t address) {
    return *reinterpret_cast<std::uint64_t*>(run_at(*find(key), address, 8).data());
  }

  static const char* access_name(unsigned access) {
    switch (access) {
      case IBV_ACCESS_REMOTE_WRITE: return "IBV_ACCESS_REMOTE_WRITE";
      case IBV_ACCESS_REMOTE_READ: return "IBV_ACCESS_REMOTE_READ";
      case IBV_ACCESS_REMOTE_ATOMIC: return "IBV_ACCESS_REMOTE_ATOMIC";
      default: return "IBV_ACCESS_LOCAL_WRITE";
    }
  }

  std::function<void(const Mr&)> on_unmapped_use;

 private:
  /// Among regions of about one size, those that overlap a range start near it.
  struct Place {
    std::uint64_t rounded_size = 0;
    std::uint64_t start = 0;
    std::uint32_t key = 0;

    auto operator<=>(const Place&) const = default;
  };

  static Place place_of(const Mr& region) {
    return {std::bit_ceil(region.length), reinterpret_cast<std::uintptr_t>(region.addr),
            region.handle};
  }

  static void punch(Mr& region, Range gone) {
    const bool known = std::ranges::any_of(region.unmapped, [&](Range hole) {
      return hole.start <= gone.start && gone.end <= hole.end;
    });
    if (gone.start < place_of(region).start + region.length && !known)
      region.unmapped.push_back(gone);
  }

  static std::uint64_t address_of(const Mr& region, std::uint64_t iova) {
    return reinterpret_cast<std::uintptr_t>(region.addr) + (iova - region.iova);
  }

  static Violation check(const Mr* region, Reach reach, const ibv_sge& range, unsigned access) {
    const auto& [address, length, key] = range;
    if (region == nullptr) return {fmt::format("no region has key {:#x}", key)};
    if (!same_domain(region->pd, reach.pd))
      return {fmt::format("region {:#x} is in another protection domain", key)};
    if ((region->access & access) != access)
      return {fmt::format("region {:#x} lacks {}", key, access_name(access))};
    if (!lies_within(address, 0, region->iova, region->length))
      return {fmt::format("the address is outside region {:#x}", key), true};
    if (!lies_within(address, length, region->iova, region->length)) {
      return {fmt::format("{} bytes at offset {} overrun region {:#x} of {} bytes", length,
                          address - region->iova, key, region->length),
              true};
    }
    if (!region->on_demand()) return {};
    if (!reach.may_fault) {
      return {fmt::format(
          "region {:#x} is paged on demand, which the adapter cannot do for this operation", key)};
    }
    const Refusal fault = fault_in(address_of(*region, address), length,
                                   (access & ~unsigned{IBV_ACCESS_REMOTE_READ}) != 0);
    return fault ? Violation{fmt::format("a page fault in region {:#x} failed: {}", key,
                                         fault.reason)}
                 : Violation{};
  }

  /// Calls `visit` with each contiguous piece of a range of the list's bytes. Only bytes that are
  /// touched are checked, so a receive that overruns its region works until a message is that long.
  template <class Visit>
  Violation walk(Reach reach, std::span<const ibv_sge> list, std::uint64_t offset,
                 std::uint64_t length, unsigned access, Visit visit) {
    for (const ibv_sge& sge : list) {
      if (length == 0) break;
      if (offset >= sge.length) {
        offset -= sge.length;
        continue;
      }
      Mr* region = find(sge.lkey);
      ibv_sge part{sge.addr + offset,
                   static_cast<std::uint32_t>(std::min(length, sge.length - offset)), sge.lkey};
      if (Violation violation = check(region, reach, part, access)) return violation;
      length -= part.length;
      offset = 0;
      while (part.length > 0) {
        const auto piece = run_at(*region, part.addr, part.length);
        visit(piece);
        part.addr += piece.size();
        part.length -= static_cast<std::uint32_t>(piece.size());
      }
    }
    return {};
  }

  /// The first bytes of a range: the program's own, or zeros that stand in for unmapped ones.
  std::span<std::byte> run_at(Mr& region, std::uint64_t iova, std::uint64_t length) {
    const std::uint64_t start = address_of(region, iova);
    for (const Range& hole : region.unmapped) {
      if (start < hole.start) length = std::min(length, hole.start - start);
      if (start < hole.start || start >= hole.end) continue;
      if (!std::exchange(region.misuse_reported, true)) on_unmapped_use(region);
      stand_in_.assign(std::min(length, hole.end - start), {});
      return stand_in_;
    }
    return {memory_at(start), length};
  }

  NumberedTable<Mr> regions_;
  std::set<Place> by_place_;
  std::uint32_t next_index_ = 0;
  std::vector<std::byte> joined_;
  std::vector<std::byte> stand_in_;
};

}  // namespace verbsim::detail::sim
