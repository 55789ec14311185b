#include <numeric>
#include <verbsim/verbs/srd.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(srd)
using namespace support;

struct SrdSide {
  SrdSide(const Testbed& testbed, Host host, std::uint8_t rnr_count) : device(testbed.open(host)) {
    qp.activate(rnr_count);
  }

  Device device;
  ProtectionDomain pd{device};
  CompletionQueue cq{device, 256};
  Region<Access::remote_read | Access::remote_write> memory{pd, 256 * KiB};
  SrdQueuePair qp{pd, cq, {.capacity = {64, 64}}};
};

struct SrdHosts : Fixture {
  explicit SrdHosts(std::uint64_t seed = 1, const Profile& profile = profile_named("efa"),
                    std::uint8_t rnr_count = 7)
      : Fixture({.profile = profile, .seed = seed}), near{*this, host(0), rnr_count} {}

  /// The immediates of that many sends, as they arrive.
  [[nodiscard]] std::vector<std::uint32_t> arrivals(std::uint32_t count) const {
    for (std::uint32_t i = 0; i < count; ++i) BOOST_TEST(posts(far.qp.post(Receive{})));
    for (std::uint32_t i = 0; i < count; ++i)
      BOOST_TEST(posts(near.qp.post(path.destination(), Send{.immediate = i})));
    std::vector<std::uint32_t> order;
    while (order.size() < count) {
      BOOST_TEST(completes(near.cq));
      order.push_back(must(must(must(far.cq.wait(patience)).success()).immediate));
    }
    return order;
  }

  [[nodiscard]] std::pair<ibv_wc_status, std::uint32_t> outcome() const {
    const Completion completion = must(near.cq.wait(patience));
    return {completion.status(), completion.vendor_error()};
  }

  SrdSide near;
  SrdSide far{*this, host(1), 7};
  AddressHandle path{near.pd, far.qp.address()};
};

static bool has_each_once(std::vector<std::uint32_t> order) {
  std::ranges::sort(order);
  return std::ranges::adjacent_find(order) == order.end() && order.back() + 1 == order.size();
}

BOOST_AUTO_TEST_CASE(the_seed_decides_the_order) {
  const auto order = SrdHosts{1}.arrivals(60);
  BOOST_TEST(has_each_once(order));
  BOOST_TEST(!std::ranges::is_sorted(order));
  BOOST_TEST(SrdHosts{1}.arrivals(60) == order);
  BOOST_TEST(SrdHosts{2}.arrivals(60) != order);

  Profile in_order = profile_named("efa");
  in_order.reorders_srd = {false};
  BOOST_TEST(std::ranges::is_sorted(SrdHosts{1, in_order}.arrivals(60)));
}

BOOST_AUTO_TEST_CASE(nothing_is_lost_or_repeated) {
  for (const Rule& rule : {drop().every(4), duplicate().every(3)}) {
    const SrdHosts hosts;
    const Fault armed = hosts.inject(rule);
    BOOST_TEST(posts(hosts.far.qp.post(Receive{})));
    BOOST_TEST(has_each_once(hosts.arrivals(60)));
    BOOST_TEST(!hosts.far.cq.wait(10s));
  }
}

BOOST_FIXTURE_TEST_CASE(reads_and_writes_need_the_peer_to_know_the_sender, SrdHosts) {
  const Write write{
      .from = filled(near.memory.slice(0, 100'000)), .to = far.memory.remote(), .immediate = 7};
  BOOST_TEST(posts(far.qp.post(Receive{})));
  BOOST_TEST(posts(near.qp.post(path.destination(), write)));
  BOOST_TEST((outcome() == std::pair{IBV_WC_REM_OP_ERR, 14U}));

  const AddressHandle back{far.pd, near.qp.address()};
  BOOST_TEST(posts(near.qp.post(path.destination(), write)));
  BOOST_TEST(completes(far.cq));
  BOOST_TEST(holds_pattern(far.memory.slice(0, 100'000)));
  BOOST_TEST(posts(near.qp.post(path.destination(),
                                Read{far.memory.remote(), near.memory.slice(100'000, 100'000)})));
  BOOST_TEST((completes(near.cq) && completes(near.cq)));
  BOOST_TEST(holds_pattern(near.memory.slice(100'000, 100'000)));
}

BOOST_AUTO_TEST_CASE(a_failed_request_has_efas_status_and_leaves_the_qp_working) {
  const SrdHosts hosts{1, profile_named("efa"), 2};
  const auto send = [&](const Destination& to) {
    BOOST_TEST(posts(hosts.near.qp.post(to, Send{hosts.near.memory.slice(0, 64)})));
    return hosts.outcome();
  };
  Destination to = hosts.path.destination();
  BOOST_TEST((send(to) == std::pair{IBV_WC_RNR_RETRY_EXC_ERR, 10U}));
  ++to.qkey;
  BOOST_TEST((send(to) == std::pair{IBV_WC_REM_INV_RD_REQ_ERR, 9U}));
  BOOST_TEST(has_each_once(hosts.arrivals(3)));

  const Fault armed = hosts.inject(port_down().on(Host{1}));
  BOOST_TEST((send(hosts.path.destination()) == std::pair{IBV_WC_RESP_TIMEOUT_ERR, 13U}));
  to.qp_number += 100;
  BOOST_TEST((send(to) == std::pair{IBV_WC_RESP_TIMEOUT_ERR, 15U}));
  BOOST_TEST(hosts.near.qp.state() == IBV_QPS_RTS);
}

BOOST_FIXTURE_TEST_CASE(efa_has_no_rc_and_no_unsignalled_requests, SrdHosts) {
  BOOST_TEST(error_from([&] { return QueuePair<Rc>{near.pd, near.cq}; }).code() == EOPNOTSUPP);
  BOOST_TEST(near.qp.post(path.destination(), Send{.signalled = false}).error == EINVAL);
}

BOOST_AUTO_TEST_SUITE_END()
