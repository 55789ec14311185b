#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>
#include <verbsim/inject/detail/failures.hpp>

#include "exec/places.hpp"
#include "preload/stacks.hpp"

namespace verbsim::preload {

/// Files each point under the place in the program that it came from.
class PointRecorder {
 public:
  PointRecorder(exec::Places& places, std::uint32_t member) : places_(places), member_(member) {}

  void operator()(const detail::Site& site, std::span<const detail::InjectionPoint> points) {
    // Walking the stack at each empty poll would take most of the run's time.
    if (points.front().kind == Kind::call_error && !detail::can_fail(site.call)) return;
    Frames frames{};
    walk_stack(frames);
    const auto [entry, is_new] = known_.try_emplace({frames, site.call, site.state});
    if (is_new) entry->second = add(site);
    if (entry->second == nullptr) return;
    for (const detail::InjectionPoint& point : points)
      entry->second->series_of(point.kind).add(point.after);
  }

 private:
  /// A helper's callers may each treat its failure in their own way.
  using Frames = std::array<std::uintptr_t, 6>;

  exec::Place* add(const detail::Site& site) {
    const std::uint32_t index = places_.count++;
    if (index >= places_.slots.size()) return nullptr;
    exec::Place& place = places_.slots.at(index);
    place.member = member_;
    place.call.assign(site.call);
    place.state = site.state;
    // Deeper, since unoptimised wrappers may take up all of `Frames`.
    std::array<std::uintptr_t, exec::stored_frames> frames{};
    walk_stack(frames);
    store_stack(frames, place.stack);
    return &place;
  }

  exec::Places& places_;
  std::uint32_t member_;
  std::map<std::tuple<Frames, std::string_view, std::optional<ibv_qp_state>>, exec::Place*> known_;
};

}  // namespace verbsim::preload
