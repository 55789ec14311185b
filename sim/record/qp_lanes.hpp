#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "record/diagram.hpp"

namespace verbsim::record {

template <class Visit>
void for_each_row(std::vector<Timeline::Item>& items, Visit visit) {
  for (Timeline::Item& item : items) {
    if (auto* fold = std::get_if<Fold>(&item)) {
      std::ranges::for_each(fold->first, visit);
    } else {
      visit(std::get<Row>(item));
    }
  }
}

/// A run with one lane would show no arrows, so its rows get a lane for each QP. Lane 0 keeps what
/// belongs to none, and the QPs that there is no room for. Other runs are left as they are.
inline Lanes with_qp_lanes(std::vector<Timeline::Item>& items, const Lanes& lanes) {
  constexpr std::size_t most_qps = 8;
  std::set<int> used;
  for_each_row(items, [&](const Row& row) {
    used.insert(row.lane);
    if (row.event.type == Traced::packet)
      used.insert(lanes.reached_by(row.target).value_or(row.lane));
  });
  if (used.size() != 1) return lanes;

  // Those that something went wrong with come first. QP 1 is rdma_cm's.
  std::set<std::uint32_t> qps;
  for (const Weight least : {Weight::error, Weight::retry, Weight::healthy}) {
    for_each_row(items, [&](const Row& row) {
      for (const std::uint32_t qp : {row.event.qp, row.target_qp}) {
        if (row.weight >= least && qp > 1 && qps.size() < most_qps) qps.insert(qp);
      }
    });
  }
  const auto lane_of = [&](std::uint32_t qp) {
    return qps.contains(qp) ? static_cast<int>(qp) : 0;
  };
  for_each_row(items, [&](Row& row) {
    row.lane = lane_of(row.event.qp);
    row.target = lane_of(row.target_qp);
  });
  return {[whole = lanes.name(*used.begin())](int lane) {
            return lane == 0 ? whole : fmt::format("QP {:#x}", lane);
          },
          [](int target) { return std::optional{target}; }};
}

}  // namespace verbsim::record
