#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <verbsim/check/detail/inventory.hpp>
#include <verbsim/core/detail/debugging_tools.hpp>
#include <verbsim/core/detail/own_pages.hpp>
#include <verbsim/core/detail/pages.hpp>
#include <verbsim/core/detail/pinned_pages.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim::detail {

/// One context's regions: whether their pages are still there, and what they hold.
class RegionWatch {
 public:
  /// A registration cache hears of unmapping, and rightly deregisters later. Where `has_cache`
  /// holds, a region is reported only if a request then names it.
  RegionWatch(Inventory& inventory, const std::function<bool()>& has_cache)
      : inventory_(inventory), has_cache_(has_cache) {}

  struct Region {
    const ibv_mr* mr = nullptr;  // Only to tell it from others.
    std::uint64_t start = 0;
    std::uint64_t iova = 0;
    std::uint64_t length = 0;
    unsigned access = 0;
    std::size_t users = 0;  // SGEs of outstanding requests.
    bool unmapped = false;
    bool stays_mapped = OwnPages::now();
    std::shared_ptr<PinnedPages> pages{};

    [[nodiscard]] bool pinned() const { return (access & IBV_ACCESS_ON_DEMAND) == 0; }
    [[nodiscard]] PageLoss loss() const {
      return pages && !pages->in_place() ? pages->loss() : PageLoss{};
    }
  };

  Region* find(std::uint32_t key) {
    const auto found = regions_.find(key);
    return found != regions_.end() ? &found->second : nullptr;
  }

  void add(const ibv_mr& mr, std::uint64_t iova, unsigned access) {
    Region& region = regions_[mr.lkey] = {&mr, reinterpret_cast<std::uintptr_t>(mr.addr), iova,
                                          mr.length, access};
    if (!region.pinned()) return;
    region.pages = pin_pages(mr.addr, mr.length);
    by_start_.emplace(region.start, mr.lkey);
    longest_ = std::max(longest_, region.length);
  }
  /// The program need not have its bytes mapped, so it counts as empty.
  void add_dmabuf(const ibv_mr& mr, unsigned access) {
    regions_[mr.lkey] = {.mr = &mr, .access = access | IBV_ACCESS_ON_DEMAND};
  }

  void remove(std::uint32_t key) {
    if (const auto entry = regions_.extract(key)) by_start_.erase({entry.mapped().start, key});
  }

  void note_unmapped(std::uint64_t start, std::uint64_t end) {
    const auto last = by_start_.lower_bound({end, 0});
    for (auto place = by_start_.lower_bound({start - std::min(start, longest_), 0}); place != last;
         ++place) {
      Region& region = regions_.at(place->second);
      check_loss(region);
    }
  }

  /// For losses that `note_unmapped` could not be told of at once.
  void check_losses() {
    for (const auto& [start, key] : by_start_) check_loss(regions_.at(key));
  }

  /// For where nothing says when pages go.
  void check_mapped(Region& region) {
    check_loss(region);
    if (region.pinned() && !is_mapped(region.start, region.length)) lose(region);
  }

  void use(Region& region) {
    ++region.users;
    if (region.unmapped || region.loss()) report_unmapped(region);
  }

  /// Of the bytes that a list names. Nothing if they cannot all be read.
  std::optional<std::size_t> digest(std::span<const ibv_sge> list) {
    std::size_t digest = 0;
    for (const ibv_sge& sge : list) {
      Region* region = find(sge.lkey);
      if (region == nullptr || region->unmapped || region->loss()) return std::nullopt;
      const std::uint64_t offset = sge.addr - region->iova;
      if (offset > region->length || sge.length > region->length - offset) return std::nullopt;
      if (!is_readable(*region, region->start + offset, sge.length)) return std::nullopt;
      const auto* bytes = reinterpret_cast<const char*>(memory_at(region->start + offset));
      digest = digest * 31 + std::hash<std::string_view>{}({bytes, sge.length});
    }
    // A program may send bytes that it has never set.
    if (DebuggingTools::active != nullptr)
      DebuggingTools::active->mark_defined(&digest, sizeof digest);
    return digest;
  }

 private:
  bool is_readable(const Region& region, std::uint64_t start, std::uint64_t length) {
    if (region.stays_mapped || populates(start, length, MADV_POPULATE_READ)) return true;
    if (is_mapped(start, length)) return !surely_denies(start, length, MADV_POPULATE_READ);
    if (region.pinned()) report_unmapped(region);
    return false;
  }

  void check_loss(Region& region) {
    if (!region.unmapped && region.loss()) lose(region);
  }

  void lose(Region& region) {
    region.unmapped = true;
    if (!has_cache_()) report_unmapped(region);
  }

  void report_unmapped(const Region& region) {
    inventory_.report(Misuse::region_unmapped, region.mr, [&] {
      const PageLoss loss = region.loss();
      std::string cause = loss ? fmt::format(", by {}", loss.call) : "";
      if (loss.site != nullptr) cause += " at " + site_text(loss.site);
      return fmt::format(
          "of {} was unmapped or freed while registered{}. The adapter keeps the old pages, and "
          "would never see new ones at that address. Deregister it first",
          size_text(region.length), cause);
    });
  }

  Inventory& inventory_;
  const std::function<bool()>& has_cache_;
  std::unordered_map<std::uint32_t, Region> regions_;
  std::set<std::pair<std::uint64_t, std::uint32_t>> by_start_;
  std::uint64_t longest_ = 0;
};

}  // namespace verbsim::detail
