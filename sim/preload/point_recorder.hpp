#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <verbsim/inject/rules/failures.hpp>
#include <verbsim/inject/rules/site.hpp>

#include "exec/places.hpp"
#include "preload/stacks.hpp"

namespace verbsim::preload {

/// Files each point under the place in the program that it came from.
class PointRecorder {
 public:
  PointRecorder(exec::Places& places, std::uint32_t member) : places_(places), member_(member) {}

  void operator()(const detail::Site& site, std::span<const detail::InjectionPoint> points) {
    // Deeper than `Frames`, which unoptimised wrappers may fill.
    std::array<std::uintptr_t, exec::stored_frames> stack{};
    walk_stack(stack);
    Frames frames{};
    std::copy_n(stack.begin(), frames.size(), frames.begin());
    const auto [entry, is_new] = known_.try_emplace({frames, site.call, site.state});
    if (is_new) entry->second = add(site, stack);
    if (entry->second == nullptr) return;
    for (const detail::InjectionPoint& point : points)
      entry->second->series_of(point.kind).add(point.after);
  }

 private:
  /// A helper's callers may each treat its failure in their own way.
  using Frames = std::array<std::uintptr_t, 6>;

  exec::Place* add(const detail::Site& site, std::span<const std::uintptr_t> stack) {
    const std::uint32_t index = places_.count++;
    if (index >= places_.slots.size()) return nullptr;
    exec::Place& place = places_.slots.at(index);
    place.member = member_;
    place.call.assign(site.call);
    place.state = site.state;
    store_stack(stack, place.stack);
    return &place;
  }

  exec::Places& places_;
  std::uint32_t member_;
  std::map<std::tuple<Frames, std::string_view, std::optional<ibv_qp_state>>, exec::Place*> known_;
};

}  // namespace verbsim::preload
