#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <random>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <verbsim/inject/detail/rule_keys.hpp>
#include <verbsim/inject/rule.hpp>

namespace verbsim::detail {

constexpr Opcode opcode_of(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM: return Opcode::write;
    case IBV_WR_RDMA_READ: return Opcode::read;
    case IBV_WR_ATOMIC_CMP_AND_SWP:
    case IBV_WR_ATOMIC_FETCH_AND_ADD: return Opcode::atomic;
    default: return Opcode::send;
  }
}

/// Where and when an operation happens.
struct Site {
  int process = 0;
  Host host{};
  Duration now{};
  std::uint32_t qp = 0;
  std::optional<Opcode> opcode{};
  std::string_view call{};
  std::uint8_t adapter = 0;
  std::uint8_t port = 1;
  std::optional<std::uint8_t> gid_index{};
  std::optional<ibv_qp_state> state{};  // That a QP is being taken to.
  /// Operations of one stream come in the same order in every run, but streams may interleave
  /// differently. So each draws its own random numbers.
  std::uint32_t stream = 0;
};

/// A rule with its counters.
class ArmedRule {
 public:
  ArmedRule(RuleSpec rule, std::uint64_t seed)
      : spec(std::move(rule)), seed_(spec.seed.value_or(seed)), random_(seed_) {
    const bool standing = contains(standing_kinds, spec.kind) ||
                          (spec.kind == Kind::resource_limit && spec.limit) ||
                          (spec.kind == Kind::retry_exceeded && spec.gid_index);
    const bool repeats = spec.every || spec.probability || standing;
    most_ = spec.count.value_or(repeats ? unlimited : 1);
  }

  [[nodiscard]] bool covers(Host host, Duration now) const {
    return active && (!spec.host || spec.host == host) && now >= spec.from && now < spec.until;
  }

  /// Whether it is an incident that the clock starts, as there is nothing for it to count.
  [[nodiscard]] bool timed() const {
    return contains(incident_kinds, spec.kind) && spec.after == 0 && !spec.every &&
           !spec.probability && !spec.count && !spec.qp && !spec.opcode;
  }

  [[nodiscard]] bool selects(const Site& site) const {
    const auto fits = [](const auto& wanted, const auto& actual) {
      return !wanted || wanted == actual;
    };
    return covers(site.host, site.now) && fits(spec.qp, site.qp) &&
           fits(spec.opcode, site.opcode) && fits(spec.adapter, site.adapter) &&
           fits(spec.port, site.port) && fits(spec.gid_index, site.gid_index) && selects_call(site);
  }

  /// Counts the operation if it matches, and says whether the schedule picks it.
  bool triggers(const Site& site) {
    if (!selects(site)) return false;
    Counts& counts = counts_[site.process];
    if (++counts.seen <= spec.after || counts.used >= most_) return false;
    if (spec.every && (counts.seen - spec.after) % *spec.every != 0) return false;
    // Not a std distribution, whose results differ between libraries.
    if (spec.probability &&
        static_cast<double>(draw(site.stream) >> 11U) * 0x1p-53 >= *spec.probability) {
      return false;
    }
    ++counts.used;
    return true;
  }

  /// A trigger came to nothing, so it does not use up `count`.
  void refund(int process) { --counts_[process].used; }
  /// An operation that did not trigger was refused anyway, so it does not use up `after`.
  void uncount(const Site& site) {
    if (selects(site) && counts_[site.process].seen > 0) --counts_[site.process].seen;
  }

  RuleSpec spec;
  bool active = true;
  std::uint64_t fired = 0;
  bool emulated = false;
  /// The type that an `unsupported-qp` rule with no keys met first, and goes on refusing.
  std::optional<ibv_qp_type> refused_type;

 private:
  [[nodiscard]] bool selects_call(const Site& site) const {
    switch (spec.kind) {
      case Kind::queue_full: return spec.call.value_or("ibv_post_send") == site.call;
      case Kind::resource_limit: return spec.call.value_or("ibv_create_qp") == site.call;
      case Kind::invalid_transition: return spec.state.value_or(IBV_QPS_RTR) == site.state;
      case Kind::cm_failure:
        if (spec.event == CmError::addr_error) return site.call == "rdma_resolve_addr";
        return site.call ==
               (spec.event == CmError::route_error ? "rdma_resolve_route" : "rdma_connect");
      default: return !spec.call || spec.call == site.call;
    }
  }

  std::uint64_t draw(std::uint32_t stream) {
    if (stream == 0) return random_();
    // SplitMix64, whose whole state is a counter.
    std::uint64_t& state =
        streams_.try_emplace(stream, scrambled(seed_ + scrambled(stream))).first->second;
    return scrambled(state += 0x9e3779b97f4a7c15U);
  }

  static std::uint64_t scrambled(std::uint64_t value) {
    value = (value ^ value >> 30U) * 0xbf58476d1ce4e5b9U;
    value = (value ^ value >> 27U) * 0x94d049bb133111ebU;
    return value ^ value >> 31U;
  }

  struct Counts {
    std::uint64_t seen = 0;
    std::uint64_t used = 0;
  };

  std::uint64_t seed_;
  std::mt19937_64 random_;
  std::unordered_map<std::uint32_t, std::uint64_t> streams_;
  std::uint64_t most_ = 1;
  std::unordered_map<int, Counts> counts_;
};

}  // namespace verbsim::detail
