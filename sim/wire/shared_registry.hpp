#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <verbsim/device/wire.hpp>
#include "wire/fabric_state.hpp"
#include "wire/group_folder.hpp"
#include "wire/qp_numbers.hpp"

namespace verbsim::detail::shared {

/// The QP numbers and multicast groups of a fabric whose processes share a folder.
class SharedRegistry final : public sim::Registry {
 public:
  SharedRegistry(MeetingPlace& place, FabricState& fabric)
      : numbers_(place), groups_(place), fabric_(fabric) {}

  [[nodiscard]] bool owns(std::uint32_t qp) const { return numbers_.owns(qp); }

  void list_qp(const sim::QpListing& qp) override { fabric_.list_qp(qp); }
  void unlist_qp(std::uint32_t number) override { fabric_.unlist_qp(number); }

  std::uint32_t qp_number_after(std::uint32_t previous, std::size_t in_use) override {
    return numbers_.after(previous, in_use);
  }

  void set_membership(const GidBytes& group, sim::Member member, bool joined) override {
    if (is_on_the_fabric) groups_.set_membership(group, member, joined);
  }
  std::vector<sim::Member> members(const GidBytes& group) override {
    return groups_.members(group);
  }

  /// False in a forked child, which must leave its parent's memberships alone.
  bool is_on_the_fabric = false;

 private:
  QpNumbers numbers_;
  GroupFolder groups_;
  FabricState& fabric_;
};

}  // namespace verbsim::detail::shared
