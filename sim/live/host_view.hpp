#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <verbsim/device/identity.hpp>
#include <verbsim/device/queries.hpp>
#include "live/follower.hpp"
#include "live/slots.hpp"

namespace verbsim::live {

/// What a host is built of.
struct HostLayout {
  Profile profile;
  int host = 0;
  int adapters = 1;
  model::Addresses addresses;
};

/// What all the processes that have ever been on a host have counted at one port.
struct PortTotals {
  bool operator==(const PortTotals&) const = default;

  std::uint64_t operator[](model::Counter which) const {
    return counts.at(static_cast<std::size_t>(which));
  }
  [[nodiscard]] std::uint64_t sent(detail::Operation operation) const {
    return first_packets_sent.at(static_cast<std::size_t>(operation));
  }
  [[nodiscard]] std::uint64_t received(detail::Operation operation) const {
    return first_packets_received.at(static_cast<std::size_t>(operation));
  }

  std::array<std::uint64_t, static_cast<std::size_t>(model::Counter::end)> counts{};
  std::array<std::uint64_t, detail::operation_names.size()> first_packets_sent{};
  std::array<std::uint64_t, detail::operation_names.size()> first_packets_received{};
  std::uint64_t times_down = 0;
};

/// One host as it is now, for the views that only query it. Its times are steady ones.
class HostView {
 public:
  HostView(const Journal& journal, HostLayout layout)
      : slots(journal, layout.host),
        state_{.profile = layout.profile,
               .host = layout.host,
               .adapters = layout.adapters,
               .cluster = &cluster_},
        follower_(journal, cluster_, layout.host, {}) {
    cluster_.addresses = std::move(layout.addresses);
    detail::sim::describe_ports(layout.profile, layout.host, layout.adapters, cluster_);
    catch_up();
  }
  HostView(const HostView&) = delete;
  HostView& operator=(const HostView&) = delete;
  ~HostView() = default;

  void catch_up() { follower_.catch_up(); }
  [[nodiscard]] std::uint64_t position() const { return follower_.position(); }

  /// When it next changes, if the journal gets no more entries.
  [[nodiscard]] Duration next_change() const {
    Duration next = follower_.next_start();
    for (int index = 0; index < state_.adapters; ++index)
      next = std::min(next, state_.model_of(index).next_change());
    return next;
  }

  [[nodiscard]] const detail::sim::AdapterState& state() const { return state_; }
  [[nodiscard]] model::Links& links() { return cluster_.links; }

  /// Those that are plugged in.
  [[nodiscard]] std::vector<int> adapters() const {
    std::vector<int> present;
    for (int index = 0; index < state_.adapters; ++index) {
      if (!state_.model_of(index).is_removed()) present.push_back(index);
    }
    return present;
  }

  /// Of each adapter.
  [[nodiscard]] std::uint8_t port_count() const {
    return static_cast<std::uint8_t>(state_.profile.port_count);
  }

  [[nodiscard]] ibv_port_attr port(int adapter, std::uint8_t number) const {
    ibv_port_attr attr{};
    detail::sim::query_port(state_, adapter, number, attr);
    if (state_.model_of(adapter).has_failed()) model::show_port_state(false, attr);
    return attr;
  }

  PortTotals totals(int adapter, std::uint8_t number) {
    const auto add = [](auto& sums, const auto& counts) {
      for (std::size_t i = 0; i < sums.size(); ++i) sums.at(i) += counts.at(i).get();
    };
    PortTotals sum{.times_down = state_.model_of(adapter).times_down(number)};
    slots.each([&](const Slot& slot, SlotId /*id*/) {
      const model::PortCounters& own =
          slot.counters.ports.at(detail::sim::port_index_of(state_.profile, adapter, number));
      add(sum.counts, own.counts);
      add(sum.first_packets_sent, own.sent);
      add(sum.first_packets_received, own.received);
    });
    return sum;
  }

  SlotTable slots;

 private:
  model::Cluster cluster_;
  detail::sim::AdapterState state_;
  Follower follower_;
};

}  // namespace verbsim::live
