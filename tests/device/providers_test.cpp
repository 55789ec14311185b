#include <cstdlib>

#include "support.hpp"

// Where adapters that exist only as profiles differ, by their drivers' source and the
// specification.
BOOST_AUTO_TEST_SUITE(providers)
using namespace support;

static ibv_wc next_raw(const Device& device, const CompletionQueue& cq) {
  device.sleep_for(1ms);
  ibv_wc wc{};
  BOOST_TEST_REQUIRE(ibv_poll_cq(cq.native(), 1, &wc) == 1);
  BOOST_TEST(wc.status == IBV_WC_SUCCESS);
  return wc;
}

BOOST_AUTO_TEST_CASE(fields_that_a_provider_does_not_write_hold_junk) {
  constexpr std::uint32_t junk = 0xdeadbeef;
  for (const auto& [profile, written, vendor] : {std::tuple{"connectx-3", junk, junk},
                                                 {"connectx-5", junk, junk},
                                                 {"e810", 100, junk},
                                                 {"qle7340", 100, 0},
                                                 {"rxe", 100, 0}}) {
    const Simulated fabric{profile};
    auto [a, b] = connected_pair<Rc>(fabric);
    const Slice bytes = a.memory.slice(0, 100);
    BOOST_TEST(posts(a.qp.post(Write{bytes, b.memory.remote()}, Read{b.memory.remote(), bytes})));
    const ibv_wc write = next_raw(a.device, a.cq);
    BOOST_TEST((write.byte_len == written && write.vendor_err == vendor), profile);
    BOOST_TEST(next_raw(a.device, a.cq).byte_len == 100U, profile);
  }
}

BOOST_AUTO_TEST_CASE(only_mlx5_gives_the_ip_version_in_sl) {
  for (const auto& [profile, level] : {std::pair{"connectx-6-roce", 2}, {"e810", 0xef}}) {
    const Simulated fabric{profile};
    auto [a, b] = connected_pair<Ud>(fabric);
    const AddressHandle path{a.pd, b.qp.address()};
    BOOST_TEST((posts(b.qp.post(Receive{b.memory.slice()})) &&
                posts(a.qp.post(SendTo{path.destination()}))));
    BOOST_TEST(next_raw(b.device, b.cq).sl == level);
    BOOST_TEST(completes(a.cq));
  }
}

BOOST_AUTO_TEST_CASE(a_mellanox_responder_does_not_answer_a_bad_invalidation) {
  for (const auto& [profile, status] : {std::pair{"connectx-3", IBV_WC_RETRY_EXC_ERR},
                                        {"connectx-5", IBV_WC_RETRY_EXC_ERR},
                                        {"e810", IBV_WC_REM_ACCESS_ERR}}) {
    const Simulated fabric{profile};
    auto [a, b] = connected_pair<Rc>(fabric);
    BOOST_TEST((posts(b.qp.post(Receive{b.memory.slice()})) &&
                posts(a.qp.post(SendInvalidate{.key = b.memory.remote().key}))));
    BOOST_TEST(completes(b.cq, {.status = IBV_WC_MW_BIND_ERR}));
    BOOST_TEST(completes(a.cq, {.status = status}));
  }
}

BOOST_AUTO_TEST_CASE(x722_refuses_a_send_with_immediate_and_a_scattered_read) {
  const Simulated fabric{"x722"};
  auto [a, b] = connected_pair<Rc>(fabric, {.capacity = {.send_sges = 2}});
  const Slice first = a.memory.slice(0, 8);
  BOOST_TEST(a.qp.post(Send{.from = first, .immediate = 1}).error == EINVAL);
  const std::array both{first, a.memory.slice(8, 8)};
  BOOST_TEST(a.qp.post(Read{b.memory.remote(), both}).error == EINVAL);
  BOOST_TEST((posts(a.qp.post(Read{b.memory.remote(), first})) && completes(a.cq)));
}

BOOST_AUTO_TEST_CASE(qib_drops_a_long_datagram_and_keeps_the_receive) {
  const Simulated fabric{"qle7340"};
  auto [a, b] = connected_pair<Ud>(fabric);
  const AddressHandle path{a.pd, b.qp.address()};
  BOOST_TEST(posts(b.qp.post(Receive{b.memory.slice(0, 50), 7})));
  BOOST_TEST(posts(a.qp.post(SendTo{path.destination(), a.memory.slice(0, 11)},
                             SendTo{path.destination(), a.memory.slice(0, 10)})));
  BOOST_TEST(completes(b.cq, {.id = 7, .bytes = 50}));
  BOOST_TEST((completes(a.cq) && completes(a.cq)));
  BOOST_TEST(a.qp.post(SendTo{path.destination(), a.memory.slice(0, 2049)}).error == EINVAL);
}

BOOST_AUTO_TEST_CASE(qib_checks_reads_and_atomics_as_they_are_posted_but_not_receives) {
  const Simulated fabric{"qle7340"};
  auto [a, b] = connected_pair<Rc>(fabric);
  BOOST_TEST(a.qp.post(FetchAdd{b.memory.remote(), 1, a.memory.slice(4, 8)}).error == EINVAL);
  BOOST_TEST(posts(a.qp.post(Receive{with_bad_key(a.memory.slice())})));
  auto [c, d] = connected_pair<Rc>(fabric, {}, {.outbound_reads = 0});
  BOOST_TEST(c.qp.post(Read{}).error == EINVAL);
}

BOOST_AUTO_TEST_CASE(mlx4_has_its_own_errors_for_receives) {
  const Simulated fabric{"connectx-3"};
  auto [a, b] = connected_pair<Rc>(fabric);
  const std::array both{a.memory.slice(0, 8), a.memory.slice(8, 8)};
  const Receive scattered{both};
  BOOST_TEST(a.qp.post(scattered).error == ENOMEM);
  BOOST_TEST(SharedReceiveQueue(a.pd, 4).post(scattered).error == -1);
}

BOOST_AUTO_TEST_CASE(more_reads_in_flight_than_the_responder_allows_are_invalid) {
  for (const auto& [profile, reads, status] : {std::tuple{"connectx-5", 4, IBV_WC_SUCCESS},
                                               {"connectx-5", 5, IBV_WC_REM_INV_REQ_ERR},
                                               {"e810", 5, IBV_WC_REM_INV_REQ_ERR},
                                               {"qle7340", 5, IBV_WC_SUCCESS},
                                               {"rxe", 5, IBV_WC_SUCCESS}}) {
    Simulated fabric{profile};
    fabric.tolerate(Misuse::read_depth_mismatch);
    auto [a, b] = connected_pair<Rc>(fabric, {}, {.outbound_reads = 8});
    for (int i = 0; i < reads; ++i) BOOST_TEST(posts(a.qp.post(Read{})));
    for (int i = 1; i < reads; ++i) BOOST_TEST(completes(a.cq));
    BOOST_TEST(completes(a.cq, {.status = status}));
    BOOST_TEST(in_state(b.qp, status == IBV_WC_SUCCESS ? IBV_QPS_RTS : IBV_QPS_ERR));
  }
}

BOOST_FIXTURE_TEST_CASE(alignment_comes_before_the_key_and_is_an_access_error, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this);
  RemoteSlice target = b.memory.remote();
  target.address += 4;
  target.key ^= 0x550000;
  BOOST_TEST(posts(a.qp.post(FetchAdd{target, 1, a.memory.slice(0, 8)})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_INV_REQ_ERR}));
  BOOST_TEST(must(b.device.next_event(1ms)).type == IBV_EVENT_QP_ACCESS_ERR);
}

BOOST_FIXTURE_TEST_CASE(a_denied_write_with_immediate_fails_its_receive, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this);
  RemoteSlice target = b.memory.remote();
  target.key ^= 0x550000;
  BOOST_TEST(posts(b.qp.post(Receive{})));
  BOOST_TEST(posts(a.qp.post(Write{.from = a.memory.slice(0, 8), .to = target, .immediate = 1})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
  BOOST_TEST(completes(b.cq, {.status = IBV_WC_LOC_ACCESS_ERR}));
}

BOOST_FIXTURE_TEST_CASE(mlx5_tries_again_within_two_seconds_at_timeout_18, Simulated) {
  const Fault fault = inject(Rule{Kind::drop}.on(host(0)));
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {.timeout = 18}});
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST((now() > 1074ms && now() < 2s));
}

// NOLINTBEGIN(concurrency-mt-unsafe): the tests have one thread.
BOOST_FIXTURE_TEST_CASE(a_failed_mlx5_destroys_nothing_unless_libibverbs_hides_that, Simulated) {
  const Device device = open(host(0));
  Backend& backend = device.backend();
  ibv_pd* pd = backend.alloc_pd(device.native());
  // The checker does not blame the program for this one.
  BOOST_TEST(backend.create_cq(device.native(), 1, nullptr, nullptr, 0) != nullptr);
  const Fault fault = inject(device_fatal().on(host(0)));
  BOOST_TEST(must(device.next_event(1ms)).type == IBV_EVENT_DEVICE_FATAL);
  BOOST_TEST(backend.dealloc_pd(pd) == EIO);
  setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
  BOOST_TEST(backend.dealloc_pd(pd) == 0);
  unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY");
}
// NOLINTEND(concurrency-mt-unsafe)

BOOST_AUTO_TEST_CASE(a_gid_returns_to_its_index_unless_a_qp_still_holds_it) {
  for (const bool held : {false, true}) {
    const Simulated fabric{"rxe"};
    std::optional ends = connected_pair<Rc>(fabric);
    const Device device = fabric.open(Host{0});
    const Fault fault = fabric.inject(gid_change().on(Host{0}).duration(1s));
    if (!held) ends.reset();
    device.sleep_for(2s);
    BOOST_TEST((device.find_port().gid_index == device.port().gid_index) != held);
  }
}

BOOST_AUTO_TEST_SUITE_END()
