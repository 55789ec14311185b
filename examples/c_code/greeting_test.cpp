// Linking verbsim::c_verbs sends the C code's ibv_* and rdma_* calls to the test's own fabric.
#define BOOST_TEST_MODULE greeting_test
#include "greeting.h"

#include <boost/test/unit_test.hpp>
#include <verbsim/testing.hpp>
using namespace std::chrono_literals;
using namespace verbsim;
using namespace verbsim::testing;

struct Greeting : TwoHosts {
  void exchange(Duration server_delay = {}) {
    std::string greeting = "hello";
    spawn(host(0), [&](Device& device) {
      device.sleep_for(server_delay);
      received = receive_greeting("7471", text.data(), text.size());
    });
    spawn(host(1),
          [&] { sent = send_greeting(address(host(0)).c_str(), "7471", greeting.data()); });
    run();
  }

  std::array<char, 64> text{};
  int received = -1;
  int sent = -1;
};

BOOST_FIXTURE_TEST_CASE(the_greeting_arrives, Greeting) {
  exchange();
  BOOST_TEST(sent == IBV_WC_SUCCESS);
  BOOST_TEST(received == IBV_WC_SUCCESS);
  BOOST_TEST(text.data() == "hello");
}

BOOST_FIXTURE_TEST_CASE(the_client_waits_for_a_late_server, Greeting,
                        *simulator_only("20 s pass at once only in virtual time")) {
  exchange(20s);
  BOOST_TEST(sent == IBV_WC_SUCCESS);
  BOOST_TEST((now() >= 20s));
}

BOOST_FIXTURE_TEST_CASE(both_sides_report_a_short_receive, Greeting) {
  const Fault fault = inject(length_error().on(host(0)));
  exchange();
  BOOST_TEST(sent == IBV_WC_REM_INV_REQ_ERR);
  BOOST_TEST(received == IBV_WC_LOC_LEN_ERR);
}

BOOST_FIXTURE_TEST_CASE(the_client_reports_a_memlock_limit, Greeting) {
  const Fault fault = inject(Rule{Kind::memlock}.limit(1));
  BOOST_TEST(send_greeting(address(host(1)).c_str(), "7471", "hello") == -ENOMEM);
}
