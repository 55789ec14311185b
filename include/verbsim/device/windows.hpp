#pragma once

#include <fmt/format.h>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <verbsim/device/memory.hpp>
#include <verbsim/device/objects.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

namespace verbsim::detail::sim {

/// An adapter's memory windows, and the remote keys that lead through them.
class Windows {
 public:
  [[nodiscard]] std::size_t count() const { return windows_.size(); }
  [[nodiscard]] bool has_index_of(std::uint32_t key) const { return windows_.contains(key >> 8U); }

  Mw& add(Pd& pd, ibv_mw_type type, std::uint32_t key) {
    Mw& window = *(windows_[key >> 8U] = std::make_unique<Mw>());
    window.context = pd.context;
    window.pd = &pd;
    window.type = type;
    window.rkey = window.key = key;
    return window;
  }
  void remove(Mw& window) {
    unbind(window);
    windows_.erase(window.key >> 8U);
  }
  void remove_all(const ibv_context* context) {
    std::erase_if(windows_, [&](const auto& entry) { return entry.second->context == context; });
  }

  /// For a QP that is being destroyed.
  void unbind_all(const Qp& qp) {
    for (auto entry = windows_.begin(); qp.windows > 0 && entry != windows_.end(); ++entry) {
      if (entry->second->qp == &qp) unbind(*entry->second);
    }
  }

  Violation bind(const Profile& profile, const Memory& memory, Qp& qp, const SendWqe& request) {
    const ibv_mw_bind_info& wanted = request.wr.bind_mw.bind_info;
    Mw* window = find(request.window_key);
    if (window == nullptr ||
        (profile.binds_only_by_current_key && window->key != request.window_key))
      return {fmt::format("no window has key {:#x}", request.window_key)};
    if (!same_domain(window->pd, qp.pd)) return {"the window is in another protection domain"};
    if (Violation violation = check_type(*window, wanted)) return violation;
    Mr* region = wanted.length != 0 ? memory.find(request.region_key) : nullptr;
    if (Violation violation =
            wanted.length != 0 ? check_region(profile, region, qp, wanted) : Violation{})
      return violation;
    unbind(*window);
    window->key = (window->key & ~0xffU) | (request.wr.bind_mw.rkey & 0xffU);
    if (region == nullptr) return {};
    window->bound = wanted;
    window->region = region;
    ++region->windows;
    if (window->type != IBV_MW_TYPE_2) return {};
    window->qp = &qp;
    ++qp.windows;
    return {};
  }

  Violation invalidate(const Profile& profile, const Qp& qp, std::uint32_t key) {
    Mw* window = find(key);
    if (window == nullptr || window->key != key || window->type != IBV_MW_TYPE_2)
      return {fmt::format("key {:#x} is not that of a type 2 window", key)};
    if (profile.checks_invalidating_qp && window->qp != nullptr && window->qp != &qp)
      return {fmt::format("window {:#x} was bound through another QP", key)};
    unbind(*window);
    return {};
  }

  /// Checks a range that a peer names by any key, and turns it into one of a region.
  [[nodiscard]] Violation resolve(const Profile& profile, const Memory& memory, const Qp& qp,
                                  Reach reach, ibv_sge& range, unsigned access) const {
    const std::uint32_t key = range.lkey;
    const Mw* window = windows_.empty() || memory.find(key) != nullptr ? nullptr : find(key);
    if (window == nullptr) return memory.check(reach, range, access);
    const ibv_mw_bind_info& bound = window->bound;
    if (window->key != key || window->region == nullptr)
      return {fmt::format("key {:#x} is of a window that is no longer bound by it", key)};
    if (window->qp != nullptr && window->qp != &qp)
      return {fmt::format("window {:#x} was bound through another QP", key)};
    if ((bound.mw_access_flags & access) == 0)
      return {fmt::format("window {:#x} lacks {}", key, Memory::access_name(access))};
    if ((bound.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0) range.addr += bound.addr;
    if (profile.checks_window_bounds &&
        !lies_within(range.addr, range.length, bound.addr, bound.length)) {
      return {fmt::format("{} bytes do not lie within window {:#x} of {} bytes", range.length, key,
                          bound.length)};
    }
    range.lkey = window->region->key;
    return memory.check(reach, range,
                        access == IBV_ACCESS_REMOTE_READ ? 0 : IBV_ACCESS_LOCAL_WRITE);
  }

 private:
  [[nodiscard]] Mw* find(std::uint32_t key) const {
    const auto found = windows_.find(key >> 8U);
    return found != windows_.end() ? found->second.get() : nullptr;
  }

  static void unbind(Mw& window) {
    if (window.region != nullptr) --std::exchange(window.region, nullptr)->windows;
    if (window.qp != nullptr) --std::exchange(window.qp, nullptr)->windows;
  }

  static Violation check_type(const Mw& window, const ibv_mw_bind_info& wanted) {
    if (window.type == IBV_MW_TYPE_1) {
      if ((wanted.mw_access_flags & IBV_ACCESS_ZERO_BASED) == 0) return {};
      return {"a type 1 window cannot be zero-based"};
    }
    if (window.region != nullptr)
      return {"a type 2 window must be invalidated before it is bound again"};
    return wanted.length == 0 ? Violation{"a type 2 window cannot be empty"} : Violation{};
  }

  static Violation check_region(const Profile& profile, const Mr* region, const Qp& qp,
                                const ibv_mw_bind_info& wanted) {
    if (region == nullptr) return {"the region is gone"};
    if (!same_domain(region->pd, qp.pd)) return {"the region is in another protection domain"};
    if ((region->access & IBV_ACCESS_MW_BIND) == 0) return {"the region lacks IBV_ACCESS_MW_BIND"};
    if ((wanted.mw_access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0 &&
        (region->access & IBV_ACCESS_LOCAL_WRITE) == 0) {
      return {"a window for writing needs a region with IBV_ACCESS_LOCAL_WRITE"};
    }
    if (!checks_range_when_binding(profile) ||
        lies_within(wanted.addr, wanted.length, region->iova, region->length))
      return {};
    return {"the window does not lie within the region"};
  }

  std::unordered_map<std::uint32_t, std::unique_ptr<Mw>> windows_;  // By index.
};

}  // namespace verbsim::detail::sim
