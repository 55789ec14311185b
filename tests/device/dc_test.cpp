#include <verbsim/verbs/dc.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(dc)
using namespace support;

constexpr std::uint64_t access_key = 0x1234'5678'9abc;

struct DcSide {
  DcSide(const Testbed& testbed, Host host) : device(testbed.open(host)) { initiator.activate(); }

  Device device;
  ProtectionDomain pd{device};
  CompletionQueue cq{device, 64};
  Region<Access::all> memory{pd, 64 * KiB};
  SharedReceiveQueue srq{pd, 16};
  DcTarget target{pd, cq, srq, access_key};
  DcInitiator initiator{pd, cq};
};

struct DcHosts : Simulated {
  DcSide near{*this, host(0)};
  DcSide far{*this, host(1)};
  AddressHandle path{near.pd, far.target.address()};
  DcDestination to_far{path.destination(), access_key};
};

BOOST_FIXTURE_TEST_CASE(each_request_may_name_another_target, DcHosts) {
  const DcSide third{*this, host(1)};
  const AddressHandle other_path{near.pd, third.target.address()};
  const DcDestination to_third{other_path.destination(), access_key};
  BOOST_TEST(posts(far.srq.post(Receive{far.memory.slice(0, 9000), 1})));
  BOOST_TEST(posts(third.srq.post(Receive{third.memory.slice(0, 9000), 2})));

  BOOST_TEST(posts(near.initiator.post(to_far, Send{filled(near.memory.slice(0, 9000)), 10})));
  BOOST_TEST(
      posts(near.initiator.post(to_third, Send{filled(near.memory.slice(9000, 50), 2), 11})));
  BOOST_TEST(posts(near.initiator.post(
      to_far, Read{far.memory.remote(), near.memory.slice(20000, 9000), 12},
      FetchAdd{far.memory.remote().slice(16384, 8), 5, near.memory.slice(32768, 8), 13})));
  for (const std::uint64_t id : {10U, 11U, 12U, 13U}) BOOST_TEST(completes(near.cq, {.id = id}));
  BOOST_TEST(holds_pattern(near.memory.slice(20000, 9000)));
  BOOST_TEST(holds_pattern(third.memory.slice(0, 50), 2));
  BOOST_TEST(static_cast<int>(far.memory.bytes()[16384]) == 5);
  const Completion received = must(far.cq.wait(patience));
  BOOST_TEST(received.qp_number() == far.target.number());
  BOOST_TEST(must(received.success()).source_qp == near.initiator.number());
}

BOOST_FIXTURE_TEST_CASE(an_error_stops_one_initiator_and_leaves_the_target, DcHosts) {
  DcInitiator second{near.pd, near.cq};
  second.activate();
  RemoteSlice stale = far.memory.remote();
  stale.key ^= 0x550000;
  BOOST_TEST(posts(near.initiator.post(to_far, Write{near.memory.slice(0, 8), stale}, Send{})));
  BOOST_TEST(completes(near.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
  BOOST_TEST(completes(near.cq, {.status = IBV_WC_WR_FLUSH_ERR}));
  BOOST_TEST(near.initiator.state() == IBV_QPS_ERR);
  BOOST_TEST(far.target.state() == IBV_QPS_RTR);

  near.initiator.modify(ToReset{});
  near.initiator.activate();
  for (const DcInitiator* initiator : {&second, &near.initiator}) {
    BOOST_TEST(posts(initiator->post(to_far, Write{near.memory.slice(0, 8), far.memory.remote()})));
    BOOST_TEST(completes(near.cq));
  }
}

BOOST_FIXTURE_TEST_CASE(a_wrong_access_key_writes_nothing, DcHosts) {
  BOOST_TEST(
      posts(near.initiator.post({path.destination(), access_key + 1},
                                Write{filled(near.memory.slice(0, 64)), far.memory.remote()})));
  BOOST_TEST(completes(near.cq, {.status = IBV_WC_REM_ACCESS_ERR}));
  BOOST_TEST(untouched(far.memory.slice(0, 64)));
  BOOST_TEST(gives_reason(*this, "its DC access key"));
}

BOOST_AUTO_TEST_CASE(faults_that_count_requests_count_these) {
  const std::array cases{std::pair{retry_exceeded(), IBV_WC_RETRY_EXC_ERR},
                         std::pair{remote_access(), IBV_WC_REM_ACCESS_ERR},
                         std::pair{local_protection(), IBV_WC_LOC_PROT_ERR}};
  for (const auto& [rule, status] : cases) {
    BOOST_TEST_INFO_SCOPE(name(status));
    const DcHosts hosts;
    const Fault armed = hosts.inject(rule.on(Host{0}).after(2));
    const Write write{hosts.near.memory.slice(0, 9000), hosts.far.memory.remote()};
    BOOST_TEST(posts(hosts.near.initiator.post(hosts.to_far, write, write, write)));
    BOOST_TEST((completes(hosts.near.cq) && completes(hosts.near.cq)));
    BOOST_TEST(completes(hosts.near.cq, {.status = status}));
    BOOST_TEST(hosts.far.target.state() == IBV_QPS_RTR);
  }
}

BOOST_FIXTURE_TEST_CASE(lost_packets_deliver_no_message_twice, DcHosts) {
  const Fault armed = inject(drop().probability(0.15));
  for (std::uint64_t i = 0; i < 8; ++i) {
    BOOST_TEST(posts(far.srq.post(Receive{far.memory.slice(i * 8000, 8000), i})));
    BOOST_TEST(posts(near.initiator.post(
        to_far, Send{filled(near.memory.slice(i * 8000, 8000), static_cast<unsigned>(i))})));
  }
  for (std::uint64_t i = 0; i < 8; ++i) {
    BOOST_TEST((completes(near.cq) && completes(far.cq, {.id = i})));
    BOOST_TEST(holds_pattern(far.memory.slice(i * 8000, 8000), static_cast<unsigned>(i)));
  }
}

BOOST_AUTO_TEST_CASE(only_mellanox_adapters_have_it) {
  Profile other_maker = profile_named("connectx-5");
  other_maker.vendor_id = {0x14e4};
  for (const Profile& profile : {profile_named("connectx-3"), profile_named("e810"), other_maker}) {
    const Fixture fabric{{.profile = profile}};
    const Device device = fabric.open(Host{});
    BOOST_TEST(error_from([&] {
                 return DcInitiator{ProtectionDomain{device}, CompletionQueue{device, 4}};
               }).code() == EOPNOTSUPP);
  }
}

BOOST_AUTO_TEST_SUITE_END()
