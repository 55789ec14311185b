#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>
#include <verbsim/core/detail/packet.hpp>
#include <verbsim/inject/detail/armed_rule.hpp>

namespace verbsim::detail {

/// A moment at which a rule of one kind could strike.
struct InjectionPoint {
  Kind kind{};
  std::uint64_t after = 0;  // As the rule would give it. For a pool, the descriptors in use.
  std::string_view call{};  // Or a pool's name.
  std::optional<ibv_qp_state> state{};
};

/// Lists the points of a run, by counting operations as each kind of rule does.
class Discovery {
 public:
  /// Is shown the points of one operation, while the program's call is still on the stack.
  using Visit = std::function<void(const Site&, std::span<const InjectionPoint>)>;

  explicit Discovery(Visit visit) : visit_(std::move(visit)) {}

  void call(const Site& site) { show(site, count(Kind::call_error, site, site.call)); }
  void connecting(const Site& site) { show(site, count(Kind::cm_failure, site, site.call)); }

  void transition(Site site) {
    site.call = "ibv_modify_qp";
    show(site, count(Kind::invalid_transition, site, {}, site.state));
  }

  void request(const Site& site, const ibv_qp& qp, const ibv_send_wr& wr, bool waits_forever) {
    const bool reliable = is_reliable(qp.qp_type);
    const bool travels = wr.opcode != IBV_WR_BIND_MW && wr.opcode != IBV_WR_LOCAL_INV;
    const bool has_bytes = std::ranges::any_of(
        std::span{wr.sg_list, static_cast<std::size_t>(std::max(wr.num_sge, 0))},
        [](const ibv_sge& sge) { return sge.length != 0; });
    std::vector<InjectionPoint> found;
    const auto offer = [&](Kind kind, bool counted, bool possible = true) {
      if (!counted) return;
      const InjectionPoint point = count(kind, site);
      if (possible) found.push_back(point);
    };
    offer(Kind::retry_exceeded, reliable && travels);
    offer(Kind::rnr_retry_exceeded, reliable && travels && site.opcode == Opcode::send,
          !waits_forever);
    offer(Kind::remote_access, has_bytes && site.opcode != Opcode::send, reliable);
    offer(Kind::local_protection, has_bytes && (wr.send_flags & IBV_SEND_INLINE) == 0);
    found.push_back(count(Kind::queue_full, site, site.call));
    // All incidents count alike, so this one stands for them.
    offer(Kind::port_down, true);
    visit_(site, found);
  }

  void receive(const Site& site, const void* queue, std::uint64_t id) {
    receives_[queue].push_back({id, count(Kind::length_error, site).after});
    show(site, count(Kind::queue_full, site, site.call));
  }

  /// Only a receive that a message comes to use can be too short for it.
  void received(Site site, const void* queue, const ibv_wc& wc) {
    std::deque<Posted>& posted = receives_[queue];
    const auto used = std::ranges::find(posted, wc.wr_id, &Posted::id);
    if (used == posted.end()) return;
    const InjectionPoint point{Kind::length_error, used->after};
    posted.erase(used);
    site.call = "ibv_poll_cq";
    if (wc.opcode == IBV_WC_RECV && wc.byte_len != 0) show(site, point);
  }

  void forget_receives(const void* queue) { receives_.erase(queue); }

  /// All wire faults count alike, so `drop` stands for them.
  void packet(const Site& site) {
    if (wants_packets) show(site, count(Kind::drop, site));
  }

  /// A pool could have ended at each power of two that it outgrows.
  void acquiring(const Site& site, std::string_view pool, std::uint64_t in_use) {
    if (!std::has_single_bit(in_use)) return;
    auto& [name, most] = *pools_.try_emplace({site.process, std::string{pool}}).first;
    if (in_use > most) show(site, {Kind::descriptor_exhaustion, most = in_use, name.second});
  }

  bool wants_packets = false;

 private:
  struct Posted {
    std::uint64_t id;
    std::uint64_t after;
  };

  InjectionPoint count(Kind kind, const Site& site, std::string_view call = {},
                       std::optional<ibv_qp_state> state = {}) {
    return {kind, counts_[{site.process, kind, call, state}]++, call, state};
  }

  void show(const Site& site, const InjectionPoint& point) const { visit_(site, {&point, 1}); }

  Visit visit_;
  std::map<std::tuple<int, Kind, std::string_view, std::optional<ibv_qp_state>>, std::uint64_t>
      counts_;
  std::map<const void*, std::deque<Posted>> receives_;
  std::map<std::pair<int, std::string>, std::uint64_t> pools_;
};

}  // namespace verbsim::detail
