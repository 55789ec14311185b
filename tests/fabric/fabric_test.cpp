#include <verbsim/fabric.hpp>

#include <set>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(fabric)
using namespace support;

static std::string order_of_actors(std::uint64_t seed) {
  const Fabric network{{.seed = seed}};
  std::string order;
  for (const char letter : {'a', 'b', 'c', 'd'}) {
    network.spawn(Host{0}, [&order, letter](const std::shared_ptr<Backend>& backend) {
      for (int turn = 0; turn < 3; ++turn, backend->yield()) order += letter;
    });
  }
  network.run();
  return order;
}

static std::string stall_of(const Testbed& testbed) {
  try {
    testbed.run();
  } catch (const Stalled& stall) {
    return stall.what();
  }
  return "no stall";
}

BOOST_AUTO_TEST_CASE(the_seed_decides_the_order_of_actors) {
  BOOST_TEST(order_of_actors(5) == order_of_actors(5));
  std::set<std::string> orders;
  for (std::uint64_t seed = 0; seed < 10; ++seed) orders.insert(order_of_actors(seed));
  BOOST_TEST(orders.size() > 5U);
}

BOOST_FIXTURE_TEST_CASE(time_jumps_when_all_sleep, Simulated) {
  std::vector<Duration> woke;
  for (const Duration span : {Duration{20min}, Duration{1us}}) {
    spawn(host(0), [&woke, span](Device& device) {
      device.sleep_for(span);
      woke.push_back(device.now());
    });
  }
  run();
  BOOST_TEST((woke == std::vector<Duration>{1us, 20min}));
}

BOOST_FIXTURE_TEST_CASE(a_busy_poll_crosses_a_minute_in_few_polls, Simulated) {
  auto [a, b] = connected_pair<Rc>(*this, {}, {.retries = {20, 7}});
  b.qp.modify(ToError{});
  BOOST_TEST(posts(a.qp.post(Send{})));
  int polls = 0;
  for (Completion completion; a.cq.poll({&completion, 1}).empty();) ++polls;
  BOOST_TEST((now() > 60s && now() < 61s));
  BOOST_TEST(polls < 3000);
}

BOOST_FIXTURE_TEST_CASE(a_polling_loop_keeps_its_own_deadline, Simulated) {
  const Side<Rc> a{*this, host(0)};
  for (Completion completion; now() < 2s;) BOOST_REQUIRE(a.cq.poll({&completion, 1}).empty());
  BOOST_TEST((now() < 2s + 2s / 16.0));
}

BOOST_FIXTURE_TEST_CASE(a_deadlock_says_who_waits_for_what, Simulated) {
  spawn(host(0), [](Device& device) { static_cast<void>(CompletionQueue{device, 4}.wait()); });
  spawn(host(1), [](Device& device) { device.next_event(forever); });
  const std::string report = stall_of(*this);
  BOOST_TEST(mentions(report, "deadlock"));
  BOOST_TEST(mentions(report, "host 0 waits for a completion"));
  BOOST_TEST(mentions(report, "host 1 waits for an asynchronous event"));
}

BOOST_FIXTURE_TEST_CASE(polling_for_what_cannot_come_is_a_deadlock, Simulated) {
  const Side<Rc> a{*this, host(0)};
  const auto spin = [&] {
    for (Completion completion; a.cq.poll({&completion, 1}).empty();) {
    }
  };
  BOOST_CHECK_EXCEPTION(spin(), Stalled,
                        [](const Stalled& stall) { return mentions(stall.what(), "deadlock"); });
}

BOOST_AUTO_TEST_CASE(retrying_forever_ends_at_the_time_limit) {
  const Testbed testbed{{.time_limit = 1s}};
  auto pair = connected_pair<Rc>(testbed);
  BOOST_TEST(posts(pair.first.qp.post(Send{})));
  testbed.spawn(Host{0}, [&](Device&) { static_cast<void>(pair.first.cq.wait()); });
  BOOST_TEST(mentions(stall_of(testbed), "time limit of 1 s"));
}

BOOST_FIXTURE_TEST_CASE(an_exception_ends_the_run_and_unwinds_the_other_actors, Simulated) {
  const auto held = std::make_shared<int>();
  spawn(host(0), [&](Device& device) {
    const std::vector<std::shared_ptr<int>> on_the_stack{held};
    device.sleep_for(forever);
  });
  spawn(host(1), [](Device& device) {
    device.sleep_for(1s);
    throw std::domain_error("stop");
  });
  BOOST_CHECK_THROW(run(), std::domain_error);
  BOOST_TEST(held.use_count() == 1);
}

BOOST_FIXTURE_TEST_CASE(actors_may_wait_inside_catch_blocks, Simulated) {
  std::vector<int> rethrown;
  for (const int number : {1, 2}) {
    spawn(host(0), [&rethrown, number](Device& device) {
      device.sleep_for(number * 1ms);
      try {
        try {
          throw std::system_error(number, std::generic_category());
        } catch (const std::exception&) {
          device.sleep_for(5ms);
          throw;
        }
      } catch (const std::system_error& error) {
        rethrown.push_back(error.code().value());
      }
    });
  }
  run();
  BOOST_TEST(rethrown == (std::vector{1, 2}));
}

BOOST_FIXTURE_TEST_CASE(an_actor_can_wait_for_anothers_variable, Simulated) {
  bool set = false;
  Duration seen{};
  spawn(host(0), [&](Device& device) {
    device.sleep_for(1s);
    set = true;
  });
  spawn(host(1), [&](Device& device) {
    wait_until([&] { return set; });
    seen = device.now();
  });
  run();
  BOOST_TEST((seen >= 1s && seen < 1100ms));
}

BOOST_AUTO_TEST_CASE(handles_may_outlive_their_fabric) {
  std::optional<Side<Rc>> side;
  {
    const Testbed testbed;
    side.emplace(testbed, Host{0});
  }
  BOOST_TEST(in_state(side->qp, IBV_QPS_RESET));
}

BOOST_AUTO_TEST_SUITE_END()
