// Faults that strike hosts, adapters and paths, and rdma_cm on every port.
#include <verbsim/cm.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(cluster)
using namespace support;

struct ThreeHosts : Fixture {
  ThreeHosts() : Fixture({.hosts = 3}) {}

  ibv_wc_status write(int from, int to) const {
    Side<Rc> a{*this, host(from)};
    Side<Rc> b{*this, host(to)};
    a.qp.connect(b.qp.address());
    b.qp.connect(a.qp.address());
    BOOST_TEST(posts(a.qp.post(Write{.from = a.memory.slice(0, 64), .to = b.memory.remote()})));
    return must(a.cq.wait(patience)).status();
  }

  /// Returns whether host 0 hears of it when `act` has run as an actor on host 1.
  bool is_told(const std::function<void(Side<Rc>&)>& act) const {
    Side<Rc> server{*this, host(0)};
    const Listener<Rc> listener{server.device, {address(host(0))}};
    bool accepted = false;
    bool told = false;
    spawn(host(0), [&] {
      Connection connection = must(listener.next(patience)).accept(server.qp);
      accepted = true;
      told = connection.disconnected(60s);
    });
    spawn(host(1), [&] {
      Side<Rc> client{*this, host(1)};
      const Connection connection{client.device, client.qp, listener.address()};
      wait_until([&] { return accepted; });
      act(client);
    });
    run();
    return told;
  }
};

BOOST_FIXTURE_TEST_CASE(a_peer_narrows_a_fault_to_one_path, ThreeHosts) {
  {
    const Fault fault = inject(partition().on(host(0)).peer(host(1)));
    BOOST_TEST(write(0, 2) == IBV_WC_SUCCESS);
    BOOST_TEST(fault.fired() == 0U);
    BOOST_TEST(write(1, 0) == IBV_WC_RETRY_EXC_ERR);
    BOOST_TEST(write(0, 1) == IBV_WC_RETRY_EXC_ERR);
    BOOST_TEST(write(2, 1) == IBV_WC_SUCCESS);
    BOOST_TEST(write(2, 0) == IBV_WC_SUCCESS);
  }
  const Fault fault = inject(drop().on(host(0)).peer(host(2)).every(1));
  BOOST_TEST(write(0, 1) == IBV_WC_SUCCESS);
  BOOST_TEST(write(0, 2) == IBV_WC_RETRY_EXC_ERR);
  BOOST_CHECK_THROW(static_cast<void>(inject(drop().on(host(0)).peer(host(3)))), std::out_of_range);
}

BOOST_FIXTURE_TEST_CASE(an_outage_has_one_count_for_all_processes, ThreeHosts) {
  const Fault fault = inject(partition().on(host(1)).duration(1s));
  for (const int from : {0, 1, 2}) BOOST_TEST(write(from, (from + 1) % 3) == IBV_WC_SUCCESS);
  BOOST_TEST(fault.fired() == 1U);
}

BOOST_FIXTURE_TEST_CASE(a_disconnect_crosses_only_a_link_that_is_up, ThreeHosts) {
  BOOST_TEST(is_told([](Side<Rc>&) {}));
  std::optional<Fault> fault;
  BOOST_TEST(!is_told([&](Side<Rc>&) { fault = inject(port_down().on(host(1))); }));
}

BOOST_FIXTURE_TEST_CASE(a_host_without_power_ends_its_actors_and_tells_nobody, ThreeHosts) {
  const Fault fault = inject(host_down().on(host(1)).from(1s));
  bool went_on = false;
  spawn(host(1), [&](Device& device) {
    static_cast<void>(device.next_event(5s));
    went_on = true;
  });
  BOOST_TEST(!is_told([&](Side<Rc>& client) {
    static_cast<void>(client.cq.wait(5s));
    went_on = true;
  }));
  spawn(host(1), [&] { went_on = true; });
  run();
  BOOST_TEST(!went_on);
  BOOST_TEST(fault.fired() == 1U);
  BOOST_TEST(write(0, 2) == IBV_WC_SUCCESS);
}

BOOST_FIXTURE_TEST_CASE(a_host_gets_its_power_back, ThreeHosts) {
  const Fault fault = inject(host_down().on(host(1)).duration(1s));
  spawn(host(1), [] { BOOST_ERROR("an actor ran with no power"); });
  spawn(host(0), [](Device& device) { BOOST_TEST(!device.next_event(2s)); });
  run();
  BOOST_TEST(write(1, 0) == IBV_WC_SUCCESS);
}

BOOST_FIXTURE_TEST_CASE(kill_ends_one_actor_as_it_posts, ThreeHosts) {
  const Fault fault = inject(verbsim::kill().on(host(1)).after(2));
  Side<Rc> target{*this, host(0)};
  int writes = 0;
  bool neighbour_ended = false;
  spawn(host(1), [&](Device& device) {
    const ProtectionDomain pd{device};
    const CompletionQueue cq{device, 64};
    const Region<Access::all> memory{pd, 64};
    QueuePair<Rc> qp{pd, cq};
    qp.connect(target.qp.address());
    target.qp.connect(qp.address());
    for (; writes < 10; ++writes) {
      static_cast<void>(qp.post(Write{.from = memory.slice(), .to = target.memory.remote()}));
      BOOST_TEST(completes(cq));
    }
  });
  spawn(host(1), [&](Device& device) { neighbour_ended = !device.next_event(1s); });
  run();
  BOOST_TEST(writes == 2);
  BOOST_TEST(neighbour_ended);
  BOOST_TEST(posts(target.qp.post(Send{target.memory.slice(0, 8)})));
  BOOST_TEST(completes(target.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
}

BOOST_FIXTURE_TEST_CASE(an_unplugged_adapter_leaves_the_list_until_it_is_back, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this);
  {
    const Fault fault = inject(device_removal().on(host(1)));
    BOOST_TEST(raises(b.device, IBV_EVENT_DEVICE_FATAL));
    BOOST_TEST(error_from([&] { static_cast<void>(open(host(1))); }).code() == ENODEV);
    BOOST_TEST(posts(a.qp.post(Send{a.memory.slice(0, 8)})));
    BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
  }
  const Side<Rc> again{*this, host(1)};
  BOOST_TEST(error_from([&] { const ProtectionDomain pd{b.device}; }).code() == EIO);
}

BOOST_FIXTURE_TEST_CASE(an_id_hears_once_that_its_adapter_is_gone, Simulated) {
  const Device device = open(host(0));
  const Device second = open(host(0));
  detail::Identifier id{device, RDMA_PS_TCP};
  id.reach({address(host(1)), 7471}, device.port(), {});
  const Fault fault = inject(device_removal().on(host(0)));
  BOOST_TEST(must(id.next_event(1s)).native.event == RDMA_CM_EVENT_DEVICE_REMOVAL);
  BOOST_TEST(!id.next_event(1s));
}

BOOST_AUTO_TEST_CASE(nothing_answers_at_an_address_that_is_gone) {
  const Simulated testbed{"connectx-6-roce"};
  const Side<Rc> server{testbed, Host{0}};
  const Side<Rc> client{testbed, Host{1}};
  const Listener<Rc> listener{server.device, {testbed.address(Host{0})}};
  const Fault fault = testbed.inject(gid_change().on(Host{0}).duration(1h));
  BOOST_TEST(error_from([&] {
               const Connection connection{client.device, client.qp, listener.address()};
             }).code() == ETIMEDOUT);
  BOOST_TEST(!listener.next(1s));
}

BOOST_AUTO_TEST_CASE(a_host_may_have_no_adapter) {
  const Fixture testbed{{.adapters = 0}};
  BOOST_TEST(error_from([&] { static_cast<void>(testbed.open(Host{0})); }).code() == ENODEV);
  bool ran = false;
  testbed.spawn(Host{1}, [&] { ran = true; });
  testbed.run();
  BOOST_TEST(ran);
}

BOOST_AUTO_TEST_CASE(rdma_cm_keeps_a_qp_on_its_own_port_and_adapter) {
  for (const DeviceOptions& second :
       {DeviceOptions{.port = 2}, DeviceOptions{.name = "mlx4_1", .port = 1}}) {
    const Fixture testbed{{.profile = profile_named("connectx-3"), .adapters = 2}};
    struct End {
      Device device;
      ProtectionDomain pd{device};
      CompletionQueue cq{device, 64};
      Region<Access::all> memory{pd, 64};
      QueuePair<Rc> qp{pd, cq};
    };
    // An incident starts only on an adapter that is open.
    const std::array first_adapters{testbed.open(Host{0}), testbed.open(Host{1})};
    End server{testbed.open(Host{0}, second)};
    End client{testbed.open(Host{1}, second)};
    BOOST_TEST(testbed.address(server.device) != testbed.address(Host{0}));
    const Listener<Rc> listener{server.device, {testbed.address(server.device)}};
    std::optional<Connection> accepted;
    std::optional<Connection> dialled;
    testbed.spawn(Host{0}, [&] { accepted = must(listener.next(patience)).accept(server.qp); });
    testbed.spawn(Host{1}, [&] { dialled.emplace(client.device, client.qp, listener.address()); });
    testbed.run();

    const Write write{.from = client.memory.slice(), .to = server.memory.remote()};
    const Fault first_port = testbed.inject(port_down().adapter(0).port(1));
    BOOST_TEST(posts(client.qp.post(write)));
    BOOST_TEST(completes(client.cq));
    const Fault own_port = testbed.inject(
        port_down().on(Host{1}).adapter(second.name.empty() ? 0 : 1).port(must(second.port)));
    BOOST_TEST(posts(client.qp.post(write)));
    BOOST_TEST(completes(client.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
  }
}

BOOST_AUTO_TEST_CASE(a_gid_that_does_not_resolve_times_out) {
  const Simulated testbed{"connectx-6-roce"};
  Side<Rc> a{testbed, Host{0}};
  const Side<Rc> b{testbed, Host{1}};
  // A host and then a port that the testbed lacks, and another network.
  for (const auto& [at, byte] : {std::pair{15U, 3}, std::pair{14U, 0x10}, std::pair{12U, 10}}) {
    QpAddress nowhere = b.qp.address();
    nowhere.gid.at(at) = static_cast<std::uint8_t>(byte);
    BOOST_TEST(error_from([&] { QueuePair<Rc>{a.pd, a.cq}.connect(nowhere); }).code() == ETIMEDOUT);
    BOOST_TEST(error_from([&] { const AddressHandle handle{a.pd, nowhere}; }).code() == ETIMEDOUT);
  }
}

BOOST_AUTO_TEST_SUITE_END()
