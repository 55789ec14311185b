#include "scenario/observation.hpp"

#include <random>
#include <set>

#include "support.hpp"

// Seeded workloads with figures that no scenario file has.
BOOST_AUTO_TEST_SUITE(properties)
using namespace support;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}
  std::uint32_t below(std::uint32_t end) { return static_cast<std::uint32_t>(random_() % end); }
  template <class T>
  T among(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }

 private:
  std::mt19937_64 random_;
};

static detail::Scenario random_workload(Dice& dice) {
  detail::Scenario scenario;
  scenario.profile =
      built_in_profiles()[dice.below(static_cast<std::uint32_t>(built_in_profiles().size()))];
  scenario.hosts = static_cast<int>(2 + dice.below(3));
  detail::Workload& workload = scenario.workload;
  workload.pattern = static_cast<detail::Pattern>(dice.below(4));
  workload.ranks = static_cast<std::uint32_t>(scenario.hosts) + dice.below(2);
  workload.messages = 10 + dice.below(40);
  workload.size = dice.among({0U, 1U, 100U, 1024U, 4096U, 6711U, 20000U});
  workload.endpoint.depth = dice.among({0U, 1U, 2U, 5U});
  return scenario;
}

static detail::Scenario stormy(std::uint64_t seed) {
  Dice dice{seed};
  detail::Scenario scenario = random_workload(dice);
  transport::EndpointOptions& endpoint = scenario.workload.endpoint;
  endpoint.qp_type = dice.among({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD});
  endpoint.shared_receive_queue = dice.below(3) == 0;
  endpoint.descriptors = dice.among({8U, 64U, 1024U});
  endpoint.receive_size = dice.among({0U, 0U, 3000U});
  endpoint.retries.count = dice.among<std::uint8_t>({1, 3, 6});
  endpoint.backoff.give_up_after = 2min;
  for (const Kind kind : {Kind::drop, Kind::duplicate, Kind::reorder, Kind::corrupt, Kind::delay}) {
    scenario.faults.push_back({.kind = kind, .probability = dice.among({0.002, 0.01, 0.04})});
  }
  const auto any_host = [&] {
    return Host{static_cast<int>(dice.below(static_cast<std::uint32_t>(scenario.hosts)))};
  };
  scenario.faults.push_back({.kind = Kind::partition,
                             .host = any_host(),
                             .after = dice.below(60),
                             .duration = dice.among<Duration>({1ms, 1s, 8s})});
  scenario.faults.push_back({.kind = Kind::retry_exceeded,
                             .host = any_host(),
                             .every = 15 + dice.below(20),
                             .delivered = dice.below(2) == 0});
  // There a short receive is kept, and silently stops the QP for good.
  if (endpoint.qp_type == IBV_QPT_UD && detail::drops_long_datagrams(scenario.profile))
    return scenario;
  scenario.faults.push_back(
      {.kind = Kind::length_error, .host = any_host(), .after = dice.below(20)});
  return scenario;
}

static void check_all_delivered(const detail::Observation& seen) {
  BOOST_TEST(seen.error == "");
  BOOST_TEST(seen.tally.delivered == seen.total);
  BOOST_TEST(seen.tally.wrong == 0U);
}

BOOST_AUTO_TEST_CASE(every_message_arrives_once_and_in_order_through_loss_and_outages) {
  std::vector<std::uint64_t> fired;
  std::uint64_t with_duplicates = 0;
  for (std::uint64_t seed = 1, last = seed_count(); seed <= last; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const detail::Observation seen = detail::observe(stormy(seed), true, {.seed = seed});
    check_all_delivered(seen);
    fired.resize(std::max(fired.size(), seen.faults.size()));
    for (std::size_t i = 0; i < seen.faults.size(); ++i) fired[i] += seen.faults[i].fired;
    with_duplicates += static_cast<std::uint64_t>(std::ranges::count(
        seen.journal.actions, "dropped a duplicate", &transport::Journal::Action::what));
  }
  BOOST_TEST(std::ranges::min(fired) > seed_count() / 4);
  BOOST_TEST(with_duplicates > seed_count() / 4);
}

/// Up to three faults of the adapter, its ports and its calls, none of them for good.
static detail::Scenario unlucky(std::uint64_t seed) {
  Dice dice{seed};
  detail::Scenario scenario = random_workload(dice);
  transport::EndpointOptions& endpoint = scenario.workload.endpoint;
  endpoint.qp_type = dice.among({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD});
  endpoint.shared_receive_queue = dice.below(3) == 0;
  endpoint.backoff.give_up_after = 2min;
  scenario.profile.port_count = {1 + dice.below(2)};
  for (int i = 0; i < 3; ++i) {
    detail::RuleSpec rule{
        .kind = dice.among({Kind::port_down, Kind::gid_change, Kind::cq_overrun,
                            Kind::rnr_retry_exceeded, Kind::local_protection, Kind::queue_full,
                            Kind::invalid_transition, Kind::resource_limit, Kind::partition}),
        .host = Host{static_cast<int>(dice.below(static_cast<std::uint32_t>(scenario.hosts)))}};
    const bool sets_up = rule.kind == Kind::invalid_transition || rule.kind == Kind::resource_limit;
    rule.after = sets_up ? dice.below(2) : 1 + dice.below(15);
    if (rule.kind == Kind::invalid_transition)
      rule.state = dice.among({IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QPS_ERR});
    rule.count = 1 + dice.below(2);
    if (rule.kind == Kind::port_down || rule.kind == Kind::gid_change ||
        rule.kind == Kind::partition)
      rule.duration = dice.among<Duration>({1ms, 1s, 8s});
    if (rule.kind == Kind::partition)
      rule.direction = dice.among({Direction::inbound, Direction::outbound});
    if (rule.kind == Kind::queue_full)
      rule.call = dice.among({"ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv"});
    scenario.faults.push_back(rule);
  }
  return scenario;
}

BOOST_AUTO_TEST_CASE(every_message_arrives_through_faults_of_the_adapter) {
  std::set<Kind> fired;
  for (std::uint64_t seed = 1, last = seed_count(); seed <= last; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    const detail::Scenario scenario = unlucky(seed);
    const detail::Observation seen = detail::observe(scenario, true, {.seed = seed});
    check_all_delivered(seen);
    for (std::size_t i = 0; i < seen.faults.size(); ++i) {
      if (seen.faults[i].fired > 0) fired.insert(scenario.faults[i].kind);
    }
  }
  BOOST_TEST(fired.size() == 9U);
}

BOOST_AUTO_TEST_CASE(the_same_seed_gives_the_same_trace) {
  for (std::uint64_t seed = 1; seed <= 10; ++seed) {
    const auto run = [&](std::uint64_t with) {
      return detail::observe(stormy(seed), true, {.seed = with, .keep_trace = true});
    };
    const detail::Observation first = run(seed);
    const detail::Observation again = run(seed);
    BOOST_TEST((!first.trace.empty() && first.trace == again.trace));
    BOOST_TEST(first.trace_digest == again.trace_digest);
    BOOST_TEST(first.trace_digest != run(seed + 1).trace_digest);
  }
}

BOOST_AUTO_TEST_CASE(a_healthy_fabric_needs_no_recovery) {
  for (std::uint64_t seed = 1; seed <= seed_count() / 3; ++seed) {
    BOOST_TEST_INFO_SCOPE("seed " << seed);
    Dice dice{seed};
    detail::Scenario scenario = random_workload(dice);
    const ibv_qp_type type = dice.among({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD});
    if (type == IBV_QPT_UC ? scenario.profile.has_uc : scenario.profile.has_ud)
      scenario.workload.endpoint.qp_type = type;
    if (scenario.workload.endpoint.qp_type == IBV_QPT_UD) {
      scenario.workload.size =
          std::min<std::uint64_t>(scenario.workload.size, scenario.profile.active_mtu);
    }
    const detail::Observation seen = detail::observe(scenario, false, {.seed = seed});
    check_all_delivered(seen);
    BOOST_TEST(!seen.diagnosis);
  }
}

/// Sets the scenario up to meet a failure of this kind.
static void provoke(Kind kind, detail::Scenario& scenario, Dice& dice) {
  detail::RuleSpec rule{.kind = kind};
  if (kind == Kind::unsupported_qp)
    scenario.workload.endpoint.qp_type = dice.among({IBV_QPT_UC, IBV_QPT_UD});
  if (kind == Kind::retry_exceeded || kind == Kind::length_error) rule.after = dice.below(2);
  if (kind == Kind::memlock) {
    rule.limit = (160 + dice.below(200)) * KiB;
    scenario.workload.size = 400 * KiB;
    scenario.workload.messages = 1;
  }
  if (kind == Kind::descriptor_exhaustion) {
    rule.limit = 1U << dice.below(4);
    scenario.workload.pattern = detail::Pattern::incast;
  }
  scenario.faults.push_back(rule);
}

BOOST_AUTO_TEST_CASE(each_founding_failure_is_diagnosed_and_survived_for_any_figures) {
  for (const Kind kind : {Kind::unsupported_qp, Kind::memlock, Kind::retry_exceeded,
                          Kind::length_error, Kind::descriptor_exhaustion}) {
    for (std::uint64_t seed = 1; seed <= seed_count() / 10; ++seed) {
      BOOST_TEST_INFO_SCOPE(name(kind) << ", seed " << seed);
      Dice dice{seed};
      detail::Scenario scenario = random_workload(dice);
      provoke(kind, scenario, dice);
      const detail::Observation bare = detail::observe(scenario, false, {.seed = seed});
      BOOST_TEST(must(must(bare.diagnosis).kind) == kind);
      const detail::Observation recovered = detail::observe(scenario, true, {.seed = seed});
      check_all_delivered(recovered);
      BOOST_TEST(recovered.faults[0].fired > 0U);
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
