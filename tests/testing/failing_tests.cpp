#define BOOST_TEST_MODULE failing
#include <boost/test/unit_test.hpp>
#include <thread>
#include <verbsim/testing.hpp>

// Users' tests that are meant to fail. fixture_test.sh reads what they print.
using namespace verbsim;
using namespace verbsim::testing;

BOOST_FIXTURE_TEST_CASE(wrong_status, TwoHosts) {
  auto [a, b] = connected_pair<Rc>(*this);
  b.qp.modify(ToError{});
  BOOST_TEST(posts(a.qp.post(Send{.id = 4})));
  BOOST_TEST(completes(a.cq, {.id = 4}));
  BOOST_TEST(in_state(a.qp, IBV_QPS_RTS));
}

BOOST_FIXTURE_TEST_CASE(idle_fault, TwoHosts) {
  const Fault fault = inject(retry_exceeded().after(3));
}

BOOST_FIXTURE_TEST_CASE(deadlock, TwoHosts) {
  spawn(host(1), [](Device& device) { device.next_event(forever); });
  run();
}

BOOST_FIXTURE_TEST_CASE(abandoned_send, TwoHosts) {
  auto [a, b] = connected_pair<Rc>(*this);
  BOOST_TEST(posts(a.qp.post(Send{})));
}

BOOST_AUTO_TEST_CASE(swept_assertion) {
  BOOST_TEST(survives_sweep([](Testbed& testbed) {
    auto [a, b] = connected_pair<Rc>(testbed);
    if (a.qp.post(Write{})) BOOST_TEST_REQUIRE(completes(a.cq));
  }));
}

BOOST_AUTO_TEST_CASE(sweep_of_nothing) {
  BOOST_TEST(survives_sweep([](Testbed&) {}));
}

BOOST_FIXTURE_TEST_CASE(unscheduled_thread, TwoHosts) {
  spawn(host(0), [](Device& device) {
    const CompletionQueue cq{device, 8};
    std::thread{[&] { static_cast<void>(cq.wait({})); }}.join();
  });
  run();
}

BOOST_AUTO_TEST_CASE(plain_sweep) {
  std::cout << sweep([](Testbed&) { BOOST_TEST(false); }).text();
}

BOOST_FIXTURE_TEST_CASE(passes, TwoHosts) { BOOST_TEST(open(host(0)).port().number == 1); }
