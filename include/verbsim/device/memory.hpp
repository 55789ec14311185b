#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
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
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/device/objects.hpp>

namespace verbsim::detail::sim {

/// Why memory may not be touched; empty if it may.
using Violation = std::string;

inline std::byte* memory_at(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// An adapter's regions. Every byte that it reads or writes is checked here first.
class Memory {
 public:
  explicit Memory(int host) { number_keys_for(static_cast<std::uint32_t>(host)); }

  /// Owners start apart, so that using the wrong side's key fails.
  void number_keys_for(std::uint32_t owner) { next_index_ = 0x100 + owner * 0x400; }

  Mr& add(const Mr& region) {
    std::uint32_t key = 0;
    do {
      ++next_index_;
      key = next_index_ << 8U | (next_index_ * 29 & 0xffU);
    } while (key == 0 || regions_.contains(key));
    Mr& added = *regions_.emplace(key, std::make_unique<Mr>(region)).first->second;
    added.lkey = added.rkey = added.handle = key;
    by_place_.insert(place_of(added));
    return added;
  }

  void remove(const Mr& region) {
    by_place_.erase(place_of(region));
    regions_.erase(std::uint32_t{region.handle});
  }

  void remove_all(const ibv_context* context) {
    std::erase_if(by_place_,
                  [&](const Place& place) { return find(place.key)->context == context; });
    std::erase_if(regions_, [&](const auto& entry) { return entry.second->context == context; });
  }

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

  [[nodiscard]] Violation check(const ibv_pd* pd, std::uint32_t key, std::uint64_t address,
                                std::uint64_t length, unsigned access) const {
    return check(find(key), pd, key, address, length, access);
  }

  /// Checks every SGE that has any bytes.
  [[nodiscard]] Violation check(const ibv_pd* pd, std::span<const ibv_sge> list,
                                unsigned access) const {
    for (const ibv_sge& sge : list) {
      Violation violation =
          sge.length != 0 ? check(pd, sge.lkey, sge.addr, sge.length, access) : "";
      if (!violation.empty()) return violation;
    }
    return {};
  }

  Violation scatter(const ibv_pd* pd, std::span<const ibv_sge> list, std::uint64_t offset,
                    std::span<const std::byte> bytes) {
    return walk(pd, list, offset, bytes.size(), IBV_ACCESS_LOCAL_WRITE,
                [&](std::span<std::byte> piece) {
                  store_in_order(piece, bytes.data());
                  bytes = bytes.subspan(piece.size());
                });
  }

  /// `bytes` holds until the next call.
  Violation gather(const ibv_pd* pd, std::span<const ibv_sge> list, std::uint64_t offset,
                   std::uint64_t length, std::span<const std::byte>& bytes) {
    joined_.clear();
    return walk(pd, list, offset, length, 0, [&](std::span<std::byte> piece) {
      if (piece.size() != length) joined_.insert(joined_.end(), piece.begin(), piece.end());
      bytes = joined_.empty() ? piece : std::span{joined_};
    });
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

  [[nodiscard]] Mr* find(std::uint32_t key) const {
    const auto found = regions_.find(key);
    return found != regions_.end() ? found->second.get() : nullptr;
  }

  static Violation check(const Mr* region, const ibv_pd* pd, std::uint32_t key,
                         std::uint64_t address, std::uint64_t length, unsigned access) {
    if (region == nullptr) return fmt::format("no region has key {:#x}", key);
    if (region->pd != pd) return fmt::format("region {:#x} is in another protection domain", key);
    if ((region->access & access) != access)
      return fmt::format("region {:#x} lacks {}", key, access_name(access));
    const std::uint64_t offset = address - region->iova;
    if (offset > region->length) return fmt::format("the address is outside region {:#x}", key);
    if (length > region->length - offset) {
      return fmt::format("{} bytes at offset {} overrun region {:#x} of {} bytes", length, offset,
                         key, region->length);
    }
    return {};
  }

  /// Calls `visit` with each contiguous piece of a range of the list's bytes.
  template <class Visit>
  Violation walk(const ibv_pd* pd, std::span<const ibv_sge> list, std::uint64_t offset,
                 std::uint64_t length, unsigned access, Visit visit) {
    for (const ibv_sge& sge : list) {
      if (length == 0) break;
      if (offset >= sge.length) {
        offset -= sge.length;
        continue;
      }
      Mr* region = find(sge.lkey);
      Violation violation = check(region, pd, sge.lkey, sge.addr, sge.length, access);
      if (!violation.empty()) return violation;
      while (length > 0 && offset < sge.length) {
        const auto piece =
            run_at(*region, sge.addr + offset, std::min(length, sge.length - offset));
        visit(piece);
        offset += piece.size();
        length -= piece.size();
      }
      offset = 0;
    }
    return {};
  }

  /// The first bytes of a range: the program's own, or zeros that stand in for unmapped ones.
  std::span<std::byte> run_at(Mr& region, std::uint64_t iova, std::uint64_t length) {
    const std::uint64_t start =
        reinterpret_cast<std::uintptr_t>(region.addr) + (iova - region.iova);
    for (const Range& hole : region.unmapped) {
      if (start < hole.start) length = std::min(length, hole.start - start);
      if (start < hole.start || start >= hole.end) continue;
      if (!std::exchange(region.misuse_reported, true)) on_unmapped_use(region);
      stand_in_.assign(std::min(length, hole.end - start), {});
      return stand_in_;
    }
    return {memory_at(start), length};
  }

  /// Programs spin on a message's last bytes and then read the rest, and memcpy keeps no order.
  static void store_in_order(std::span<std::byte> to, const std::byte* from) {
    const std::size_t body = to.size() - std::min<std::size_t>(to.size(), 8);
    std::memcpy(to.data(), from, body);
    std::atomic_thread_fence(std::memory_order_release);
    std::memcpy(to.data() + body, from + body, to.size() - body);
  }

  std::unordered_map<std::uint32_t, std::unique_ptr<Mr>> regions_;
  std::set<Place> by_place_;
  std::uint32_t next_index_ = 0;
  std::vector<std::byte> joined_;
  std::vector<std::byte> stand_in_;
};

}  // namespace verbsim::detail::sim
