#pragma once

#include <fmt/format.h>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <verbsim/device/object_table.hpp>
#include <verbsim/device/pinning.hpp>

// Making, changing and destroying regions and windows.
namespace verbsim::detail::sim {

/// The indices come round again after 2^24 keys.
inline std::uint32_t unused_key(AdapterState& adapter) {
  std::uint32_t key = adapter.memory.fresh_key();
  while (adapter.windows.has_index_of(key)) key = adapter.memory.fresh_key();
  return key;
}

inline Mr& enrol(AdapterState& adapter, std::unique_ptr<Mr> region, std::uint32_t key) {
  constexpr unsigned remote =
      IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  Mr& added = adapter.memory.add(std::move(region), key);
  if ((added.access & remote) == 0 && !adapter.profile.gives_rkey_without_remote_access)
    added.rkey = 0;
  ++as<Pd>(added.pd).users;
  return added;
}

inline std::unique_ptr<Mr> withdraw(AdapterState& adapter, Mr& region) {
  adapter.reclaim_payloads();
  --as<Pd>(region.pd).users;
  return adapter.memory.remove(region);
}

inline ibv_mr* reg_mr(AdapterState& adapter, Pd& pd, void* address, std::size_t length,
                      std::uint64_t iova, unsigned access) {
  const model::Charge charge = model::region_charge(address, length, access);
  if (!may_pin(pd.context, "ibv_reg_mr", charge)) return nullptr;
  Refusal no = check_region(adapter.profile, address, length, iova, access);
  if (!no) {
    no = room_for(pd.context, "ibv_reg_mr", "regions", adapter.memory.region_count(),
                  adapter.profile.max_mr);
  }
  if (no) return refuse_object(adapter, "ibv_reg_mr", no);
  auto region = std::make_unique<Mr>(Mr{{pd.context, &pd, address, length, 0, 0, 0}, access, iova});
  region->pin = pinned_by(pd.context).pin(charge);
  return &enrol(adapter, std::move(region), unused_key(adapter));
}

inline Refusal check_unbound(const Profile& profile, const Mr& region) {
  return region.windows == 0
             ? Refusal{}
             : Refusal{profile.bound_region_errno, "a window is still bound to the region"};
}

inline int dereg_mr(AdapterState& adapter, Mr& region) {
  if (auto no = check_unbound(adapter.profile, region)) return adapter.refuse("ibv_dereg_mr", no);
  withdraw(adapter, region);
  return 0;
}

/// Returns 0, or an ibv_rereg_mr_err_code with errno set. A region that moves gets new keys, as it
/// may on mlx5.
inline int rereg_mr(AdapterState& adapter, Mr& region, int flags, ibv_pd* pd, void* address,
                    std::size_t length, unsigned access) {
  const auto fail = [&](ibv_rereg_mr_err_code result, const Refusal& no) {
    errno = adapter.refuse("ibv_rereg_mr", no);
    return result;
  };
  const bool moves = (flags & IBV_REREG_MR_CHANGE_TRANSLATION) != 0;
  const bool changes_access = (flags & IBV_REREG_MR_CHANGE_ACCESS) != 0;
  if ((flags & ~IBV_REREG_MR_FLAGS_SUPPORTED) != 0 ||
      (moves && (length == 0 || address == nullptr)) || (access != 0 && !changes_access))
    return fail(IBV_REREG_MR_ERR_INPUT, {EINVAL, "the flags do not fit the other arguments"});
  if (region.dmabuf)
    return fail(IBV_REREG_MR_ERR_CMD, {EOPNOTSUPP, "changing a dma-buf region is not simulated"});
  const model::Reregistration after{region, region.access, flags, address, length, access};
  if (!may_pin(region.context, "ibv_reg_mr", after.extra)) return IBV_REREG_MR_ERR_CMD;
  Mr changed = region;
  if (moves) {
    changed = {{region.context, region.pd, address, length, region.handle, 0, 0},
               region.access,
               reinterpret_cast<std::uintptr_t>(address)};
  }
  changed.access = after.access;
  if ((flags & IBV_REREG_MR_CHANGE_PD) != 0) changed.pd = pd;
  Refusal no = adapter.profile.has_rereg ? check_unbound(adapter.profile, region)
                                         : lacks(adapter.profile, "re-registration");
  if (!no && (flags == 0 || changed.pd == nullptr || changed.pd->context != region.context))
    no = {EINVAL, "it needs a flag, and a PD of the region's context"};
  if (!no)
    no = check_region(adapter.profile, changed.addr, changed.length, changed.iova, changed.access);
  if (no) return fail(IBV_REREG_MR_ERR_CMD, no);
  const std::uint32_t key = moves ? unused_key(adapter) : region.key;
  changed.pin = pinned_by(region.context).pin(after.charge);
  std::unique_ptr<Mr> kept = withdraw(adapter, region);
  *kept = std::move(changed);
  enrol(adapter, std::move(kept), key);
  return 0;
}

inline Refusal advise_mr(const AdapterState& adapter, const Pd& pd, ibv_advise_mr_advice advice,
                         std::uint32_t flags, std::span<const ibv_sge> list) {
  if (adapter.profile.odp == 0) return lacks(adapter.profile, "on-demand paging");
  if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
    return {EOPNOTSUPP, "there is no such advice"};
  if ((flags & ~unsigned{IBV_ADVISE_MR_FLAG_FLUSH}) != 0 || list.empty())
    return {EINVAL, "a flag is unknown, or there is no range"};
  const unsigned access =
      advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0;
  for (const ibv_sge& range : list) {
    const Mr* region = adapter.memory.find(range.lkey);
    if (region == nullptr || !region->on_demand())
      return {ENOENT, fmt::format("no on-demand region has key {:#x}", range.lkey)};
    if (!same_domain(region->pd, &pd) || (region->access & access) != access)
      return {EPERM, "the region is of another PD, or is read-only"};
    // Without the flag, the kernel does the work later and tells nobody how it went.
    Violation violation = flags != 0 ? adapter.memory.check({&pd}, range, access) : Violation{};
    if (violation && (violation.out_of_range || advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT))
      return {EFAULT, std::move(violation.reason)};
  }
  return {};
}

inline Refusal admit_window(const AdapterState& adapter, const Pd& pd, ibv_mw_type type) {
  const Profile& profile = adapter.profile;
  if (!has_windows(profile)) return lacks(profile, "memory windows");
  if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) return {EINVAL, "a window is of type 1 or 2"};
  if (type == IBV_MW_TYPE_2 && !has_type_2_windows(profile))
    return lacks(profile, "type 2 windows");
  // mlx4 has windows, but gives no count.
  return room_for(pd.context, "ibv_alloc_mw", "windows", adapter.windows.count(),
                  profile.max_mw != 0 ? profile.max_mw : profile.max_mr);
}

inline ibv_mw* alloc_mw(AdapterState& adapter, Pd& pd, ibv_mw_type type) {
  if (auto no = admit_window(adapter, pd, type)) return refuse_object(adapter, "ibv_alloc_mw", no);
  ++pd.users;
  return &adapter.windows.add(pd, type, unused_key(adapter));
}

inline void dealloc_mw(AdapterState& adapter, Mw& window) {
  --as<Pd>(window.pd).users;
  adapter.windows.remove(window);
}

}  // namespace verbsim::detail::sim
