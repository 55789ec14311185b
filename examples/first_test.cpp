#define BOOST_TEST_MODULE first_test
#include <boost/test/unit_test.hpp>
#include <verbsim/testing.hpp>
using namespace verbsim;
using namespace verbsim::testing;

BOOST_FIXTURE_TEST_CASE(the_second_write_gets_no_ack, TwoHosts) {
  const Fault fault = inject(retry_exceeded().on(host(0)).after(1));
  auto [a, b] = connected_pair<Rc>(*this);
  const Write write{.from = a.memory.slice(0, 6711), .to = b.memory.remote()};

  BOOST_TEST(posts(a.qp.post(write, write, write)));
  BOOST_TEST(completes(a.cq));
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_RETRY_EXC_ERR}));  // Seconds, in virtual time.
  BOOST_TEST(completes(a.cq, {.status = IBV_WC_WR_FLUSH_ERR}));
  BOOST_TEST(in_state(a.qp, IBV_QPS_ERR));
}
