// Blocking client and server code as actors, with a failure between them.
#define BOOST_TEST_MODULE recovery_test
#include <boost/test/unit_test.hpp>
#include <verbsim/diagnose.hpp>
#include <verbsim/testing.hpp>
#include <verbsim/transport.hpp>

using namespace verbsim;

BOOST_FIXTURE_TEST_CASE(every_message_survives_a_lost_ack, testing::TwoHosts) {
  const Fault fault = inject(retry_exceeded().on(host(0)).after(20).delivered());
  transport::LocalSideChannels channels{2};
  transport::Journal journal;

  spawn(host(0), [&](Device& device) {
    transport::Endpoint client{device, channels[0], {.journal = &journal}};
    for (transport::Tag number = 0; number < 100; ++number) client.send(1, number, {});
    client.close();
  });
  spawn(host(1), [&](Device& device) {
    transport::Endpoint server{device, channels[1]};
    for (transport::Tag number = 0; number < 100; ++number) {
      BOOST_TEST(server.receive(0, transport::any_tag, {}).tag == number);
    }
    server.close();
  });
  run();

  const auto diagnosis = diagnose(journal.evidence);
  BOOST_TEST((diagnosis && diagnosis->kind == Kind::retry_exceeded));
}
