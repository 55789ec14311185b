// What a server needs of the wrapper: connecting without blocking, one wait, and a second context.
#include <verbsim/cm.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(event_loop)
using namespace support;

using Ids = std::vector<std::uint64_t>;

struct Ends : TwoHosts {
  Device device = open(host(0));
  ProtectionDomain pd{device};
  CompletionChannel channel{device};
  CompletionQueue cq{device, 128, &channel, device.completion_vectors() - 1};
  QueuePair<Rc> client{pd, cq};
  QueuePair<Rc> server{pd, cq};
  Listener<Rc> listener{device, {address(host(0)), 0}};
  WaitSet waits{device};
};

BOOST_FIXTURE_TEST_CASE(one_thread_connects_to_itself_and_hears_every_source, Ends) {
  enum : std::uint8_t { requests, active, passive, completions, events };
  std::optional<PendingConnection> connecting;
  {
    const std::vector<std::byte> greeting = pattern(8);
    connecting.emplace(device, client, listener.address(), ConnectOptions{greeting});
  }
  std::optional<PendingConnection> accepting;
  std::optional<Connection> connected;
  std::optional<Connection> accepted;
  waits.add(listener, requests);
  waits.add(*connecting, active);
  waits.add(channel, completions);
  waits.add(device, events);
  while (!connected || !accepted) {
    const Ids ready = waits.wait(patience);
    BOOST_TEST_REQUIRE(!ready.empty());
    for (const std::uint64_t id : ready) {
      if (id == requests)
        waits.add(accepting.emplace(must(listener.next({})).start_accept(server)), passive);
      if (id == active) connected = connecting->poll();
      if (id == passive) accepted = accepting->poll();
      if (id == events) static_cast<void>(device.next_event());
    }
  }
  BOOST_TEST(std::ranges::equal(accepted->private_data().first(8), pattern(8)));
  BOOST_CHECK_THROW(static_cast<void>(connecting->poll()), std::logic_error);
  BOOST_TEST(waits.wait(1ms).empty());

  BOOST_TEST(cq.arm() == 0);
  BOOST_TEST(posts(client.post(Write{})));
  BOOST_TEST(waits.wait(patience) == Ids{completions});
  BOOST_TEST(channel.wait({}) == cq.native());
  BOOST_TEST(completes(cq));

  connected.reset();
  BOOST_TEST(waits.wait(patience) == Ids{passive});
  BOOST_TEST(accepted->disconnected());
  waits.remove(passive);

  const Fault outage = inject(port_down().on(host(0)));
  BOOST_TEST(waits.wait(patience) == Ids{events});
  BOOST_TEST(raises(device, IBV_EVENT_PORT_ERR, {}));
}

BOOST_FIXTURE_TEST_CASE(a_step_that_times_out_makes_its_connection_ready, Ends) {
  PendingConnection pending{device, client, listener.address(), {.timeout = 500ms}};
  waits.add(pending, 1);
  const Error error = error_from([&] {
    while (!waits.wait(patience).empty()) BOOST_TEST(!pending.poll());
  });
  BOOST_TEST(error.code() == ETIMEDOUT);
  BOOST_TEST(error.call() == "rdma_connect");
}

BOOST_FIXTURE_TEST_CASE(an_injected_failure_comes_as_an_event, Ends,
                        *simulator_only("a real rdma_cm takes no events of ours")) {
  const Fault fault = inject(cm_failure().event(CmError::addr_error));
  PendingConnection pending{device, client, listener.address()};
  BOOST_TEST((now() < 1ms));
  waits.add(pending, 1);
  BOOST_TEST(waits.wait() == Ids{1});
  BOOST_TEST(error_from([&] { static_cast<void>(pending.poll()); }).code() == ETIMEDOUT);
}

BOOST_FIXTURE_TEST_CASE(wake_ends_one_wait, Ends) {
  waits.wake();
  BOOST_TEST(waits.wait().empty());
  spawn(host(1), [&](Device& own) { own.sleep_for(20ms), waits.wake(); });
  const Duration start = now();
  BOOST_TEST(waits.wait().empty());
  BOOST_TEST((now() - start >= 20ms));
}

BOOST_FIXTURE_TEST_CASE(a_region_may_have_relaxed_ordering, Ends) {
  const Region<Access::all | Access::relaxed_ordering> memory{pd, 64};
  client.connect(client.address());
  BOOST_TEST(posts(client.post(Write{filled(memory.slice(0, 32)), memory.remote().slice(32, 32)})));
  BOOST_TEST(completes(cq));
  BOOST_TEST(holds_pattern(memory.slice(32, 32)));
}

BOOST_FIXTURE_TEST_CASE(a_completion_vector_must_be_one_of_the_devices, Ends) {
  const auto make = [&] {
    const CompletionQueue beyond{device, 8, nullptr, device.completion_vectors()};
  };
  BOOST_TEST(error_from(make).code() == EINVAL);
}

BOOST_FIXTURE_TEST_CASE(a_device_opens_again_once_its_adapter_is_back, TwoHosts) {
  const Device first = open(host(0));
  const Fault fault = inject(device_fatal().on(host(0)).duration(1s));
  BOOST_TEST(raises(first, IBV_EVENT_DEVICE_FATAL));
  BOOST_CHECK_THROW(ProtectionDomain{first.reopen()}, Error);
  first.sleep_for(1s);
  BOOST_CHECK_THROW(ProtectionDomain{first}, Error);
  BOOST_CHECK_NO_THROW(ProtectionDomain{first.reopen()});
}

BOOST_AUTO_TEST_CASE(a_second_adapter_is_in_the_same_process) {
  const Testbed testbed{{.adapters = 2}};
  const Fault fault = testbed.inject(memlock(64 * KiB));
  const Device first = testbed.open(Host{0});
  const Device second = first.open_another({"mlx5_1"});
  BOOST_TEST(second.reopen().name() == "mlx5_1");
  const Region<> most{ProtectionDomain{first}, 48 * KiB};
  BOOST_CHECK_THROW((Region<>{ProtectionDomain{second}, 48 * KiB}), Error);

  WaitSet waits{first};
  BOOST_CHECK_NO_THROW(waits.add(second, 1));
  BOOST_CHECK_THROW(waits.add(testbed.open(Host{0}), 2), std::invalid_argument);
  BOOST_CHECK_THROW(static_cast<void>(first.event_fd()), std::logic_error);
}

BOOST_AUTO_TEST_SUITE_END()
