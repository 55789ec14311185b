#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <variant>
#include <verbsim/device/adapter_state.hpp>

namespace verbsim::detail::sim {

// Attaching UD QPs to multicast groups.

inline std::span<const std::pair<GidBytes, std::uint16_t>> groups_of(const Qp& qp) {
  const auto* datagrams = std::get_if<UdState>(&qp.own);
  if (datagrams == nullptr) return {};
  return datagrams->groups;
}

inline bool is_attached(const Qp& qp, const GidBytes& group) {
  return std::ranges::any_of(groups_of(qp),
                             [&](const auto& joined) { return joined.first == group; });
}

inline void set_memberships(const AdapterState& adapter, const Qp& qp, bool joined) {
  for (const auto& [group, lid] : groups_of(qp))
    adapter.wire.registry->set_membership(group, {adapter.host, qp.port_index, qp.qp_num}, joined);
}

/// A QP may be attached before it has a port.
inline void move_to_port(const AdapterState& adapter, Qp& qp, std::uint8_t port_index) {
  set_memberships(adapter, qp, false);
  qp.port_index = port_index;
  set_memberships(adapter, qp, true);
}

inline bool all_groups_in_use(const AdapterState& adapter) {
  std::size_t attachments = 0;
  for (const auto& [number, qp] : adapter.qps) attachments += groups_of(*qp).size();
  if (attachments < adapter.profile.max_groups) return false;
  std::set<GidBytes> groups;
  for (const auto& [number, qp] : adapter.qps) {
    for (const auto& [group, lid] : groups_of(*qp)) groups.insert(group);
  }
  return groups.size() >= adapter.profile.max_groups;
}

inline Refusal check_room_in_group(const AdapterState& adapter, const GidBytes& group) {
  const Profile& profile = adapter.profile;
  const auto attached =
      std::ranges::count(adapter.wire.registry->members(group), adapter.host, &Member::host);
  if (attached >= std::int64_t{profile.max_group_members}) {
    return {ENOMEM,
            fmt::format("a group may have {} QPs of one adapter", profile.max_group_members.value)};
  }
  if (attached == 0 && all_groups_in_use(adapter))
    return {ENOMEM, fmt::format("all {} groups are in use", profile.max_groups.value)};
  return {};
}

inline Refusal attach(const AdapterState& adapter, Qp& qp, const GidBytes& group,
                      std::uint16_t lid) {
  const Profile& profile = adapter.profile;
  if (profile.max_groups == 0) return lacks(profile, "multicast");
  if (qp.transport != Transport::ud) return {EINVAL, "only UD QPs can be attached"};
  if (!is_multicast(group)) return {EINVAL, "the GID is not a multicast one"};
  if (profile.network == Network::infiniband && (lid < first_multicast_lid || lid == 0xffff))
    return {EINVAL, fmt::format("{:#x} is not a multicast LID", lid)};
  if (std::ranges::count(groups_of(qp), std::pair{group, lid}) != 0) return {};
  if (auto no = check_room_in_group(adapter, group)) return no;
  std::get<UdState>(qp.own).groups.emplace_back(group, lid);
  adapter.wire.registry->set_membership(group, {adapter.host, qp.port_index, qp.qp_num}, true);
  return {};
}

inline Refusal detach(const AdapterState& adapter, Qp& qp, const GidBytes& group,
                      std::uint16_t lid) {
  auto* datagrams = std::get_if<UdState>(&qp.own);
  if (datagrams == nullptr || std::erase(datagrams->groups, std::pair{group, lid}) == 0)
    return {EINVAL, "the QP is not attached to that group"};
  adapter.wire.registry->set_membership(group, {adapter.host, qp.port_index, qp.qp_num},
                                        is_attached(qp, group));
  return {};
}

}  // namespace verbsim::detail::sim
