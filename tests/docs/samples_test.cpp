// Code that the manual quotes, and that no example has.
#include <verbsim/cm.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(manual)
using namespace support;

BOOST_FIXTURE_TEST_CASE(a_rule_waits_for_its_count, Simulated) {
  const Fault fault = inject(retry_exceeded().on(host(0)).after(20));
  auto [a, b] = connected_pair<Rc>(*this);
  for (int i = 0; i < 20; ++i) BOOST_TEST((posts(a.qp.post(Write{})) && completes(a.cq)));
  BOOST_TEST(posts(a.qp.post(Write{})));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));
}

BOOST_FIXTURE_TEST_CASE(a_client_connects_by_address, Simulated) {
  spawn(host(0), [](Device& device) {
    const ProtectionDomain pd{device};
    const QueuePair<Rc> qp{pd, CompletionQueue{device, 32}};
    const Listener<Rc> listener{device, {"0.0.0.0", 7471}};
    Connection accepted = listener.next().value().accept(qp);
    BOOST_TEST(accepted.disconnected(1s));
  });
  spawn(host(1), [](Device& device) {
    const ProtectionDomain pd{device};
    const QueuePair<Rc> qp{pd, CompletionQueue{device, 32}};
    device.sleep_for(1ms);
    const Connection connection{device, qp, {"198.18.0.1", 7471}};
    connection.disconnect();
  });
  run();
}

BOOST_AUTO_TEST_SUITE_END()
