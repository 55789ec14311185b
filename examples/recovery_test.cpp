// Blocking client and server code as actors, with a failure between them.
#define BOOST_TEST_MODULE recovery_test
#include <boost/test/unit_test.hpp>
#include <verbsim/diagnose.hpp>
#include <verbsim/testing.hpp>
#include <verbsim/transport.hpp>

using namespace verbsim;

/// Returns what the client saw.
static transport::Journal exchange(Testbed& testbed, transport::Tag messages) {
  transport::LocalSideChannels channels{2};
  transport::Journal journal;
  testbed.spawn(testbed.host(0), [&](Device& device) {
    transport::Endpoint client{device, channels[0], {.journal = &journal}};
    for (transport::Tag number = 0; number < messages; ++number) client.send(1, number, {});
    client.close();
  });
  testbed.spawn(testbed.host(1), [&](Device& device) {
    transport::Endpoint server{device, channels[1]};
    for (transport::Tag number = 0; number < messages; ++number) {
      BOOST_TEST(server.receive(0, transport::any_tag, {}).tag == number);
    }
    server.close();
  });
  testbed.run();
  return journal;
}

BOOST_FIXTURE_TEST_CASE(every_message_survives_a_lost_ack, testing::TwoHosts) {
  const Fault fault = inject(retry_exceeded().on(host(0)).after(20).delivered());
  const auto diagnosis = diagnose(exchange(*this, 100).evidence);
  BOOST_TEST((diagnosis && diagnosis->kind == Kind::retry_exceeded));
}

BOOST_AUTO_TEST_CASE(no_fault_makes_it_hang_or_go_wrong,
                     *testing::simulator_only("outages take seconds")) {
  const auto body = [](Testbed& testbed) { exchange(testbed, 5); };
  BOOST_TEST(testing::survives_sweep(body));
  BOOST_TEST(testing::survives_search(body));
}
