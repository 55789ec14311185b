#include <verbsim/inject/rule.hpp>

#include <verbsim/inject/rules/rule_checks.hpp>

#include "support.hpp"

BOOST_AUTO_TEST_SUITE(rules)
using namespace support;

/// Which of 12 datagrams a drop rule takes, as a row of dots and crosses.
static std::string losses(const Rule& rule, std::uint64_t seed = 1) {
  const Testbed testbed{{.seed = seed}};
  auto [a, b] = connected_pair<Ud>(testbed);
  const AddressHandle path{a.pd, b.qp.address()};
  const Fault fault = testbed.inject(rule);
  const Duration start = testbed.now();
  std::string row;
  for (int i = 0; i < 12; ++i) {
    const std::uint64_t before = fault.fired();
    BOOST_TEST(posts(a.qp.post(SendTo{path.destination()})));
    row += fault.fired() == before ? '.' : 'x';
    a.device.sleep_for(start + (i + 1) * 1s - testbed.now());
  }
  return row;
}

BOOST_AUTO_TEST_CASE(schedules_pick_the_operations_they_name) {
  const Rule drop{Kind::drop};
  BOOST_TEST(losses(drop) == "x...........");
  BOOST_TEST(losses(drop.after(3)) == "...x........");
  BOOST_TEST(losses(drop.after(3).count(2)) == "...xx.......");
  BOOST_TEST(losses(drop.every(4)) == "...x...x...x");
  BOOST_TEST(losses(drop.after(2).every(3).count(2)) == "....x..x....");
  BOOST_TEST(losses(drop.every(1).from(2s).until(5s)) == "..xxx.......");
  BOOST_TEST(losses(drop.on(Host{1})) == "............");
  BOOST_TEST(losses(drop.opcode(Opcode::write)) == "............");
}

BOOST_AUTO_TEST_CASE(chance_follows_the_seed) {
  const Rule half = Rule{Kind::drop}.probability(0.5);
  BOOST_TEST(losses(half, 1) == losses(half, 1));
  BOOST_TEST(losses(half, 1) != losses(half, 2));
  BOOST_TEST(losses(half.seed(9), 1) == losses(half.seed(9), 2));
  BOOST_TEST(losses(half.probability(1)) == "xxxxxxxxxxxx");
  BOOST_TEST(losses(half.probability(0)) == "............");
}

BOOST_AUTO_TEST_CASE(senseless_rules_are_refused) {
  const Testbed testbed;
  for (const Rule& rule :
       {memlock(1).delivered(), Rule{Kind::flushed}, Rule{Kind::drop}.probability(2),
        retry_exceeded().every(0), retry_exceeded().from(2s).until(1s),
        memlock(1).call("ibv_poll_cq"), Rule{Kind::call_error},
        Rule{Kind::partition}.direction(Direction::inbound), Rule{Kind::port_down}.port(0),
        retry_exceeded().opcode(Opcode::response)}) {
    BOOST_CHECK_THROW(static_cast<void>(testbed.inject(rule)), std::invalid_argument);
  }
  BOOST_CHECK_THROW(static_cast<void>(testbed.inject(retry_exceeded().on(Host{2}))),
                    std::out_of_range);
}

BOOST_AUTO_TEST_CASE(each_row_of_the_table_names_known_keys_with_sound_defaults) {
  for (const detail::KindRow& row : detail::kind_table) {
    BOOST_TEST_CONTEXT(row.name) {
      BOOST_TEST((detail::parse_kind(row.name) == row.kind && !row.help.empty()));
      for (std::string_view keys = row.keys; !keys.empty();) {
        std::string_view entry = detail::take_until(keys, ' ');
        BOOST_TEST(std::ranges::count(detail::rule_keys, detail::take_until(entry, '='),
                                      &detail::RuleKey::name) == 1);
      }
      BOOST_CHECK_NO_THROW(detail::with_defaults({.kind = row.kind}));
      BOOST_TEST((row.standing_with.empty() || row.standing_with == "kind" ||
                  detail::default_of(row.kind, row.standing_with)));
    }
  }
}

BOOST_AUTO_TEST_CASE(each_kind_has_a_function_of_its_name) {
  const Testbed testbed;
  for (const Rule& rule :
       {drop(), port_down().from(1s), call_error("ibv_reg_mr"), cq_overrun(), memlock()})
    static_cast<void>(testbed.inject(rule));
  const std::vector<std::string> expected{"drop", "port-down:from=1 s",
                                          "call-error:call=ibv_reg_mr", "cq-overrun", "memlock"};
  BOOST_TEST(testbed.unfired() == expected, boost::test_tools::per_element());
}

BOOST_AUTO_TEST_CASE(rules_that_never_fired_are_listed_unless_optional) {
  const Testbed testbed;
  static_cast<void>(testbed.inject(retry_exceeded().after(5)));
  static_cast<void>(testbed.inject(length_error().optional()));
  BOOST_TEST(testbed.unfired() == std::vector<std::string>{"retry-exceeded:after=5"});
}

BOOST_AUTO_TEST_CASE(an_injector_with_no_wire_emulates_on_any_backend) {
  const Fabric fabric;
  const Injector injector;
  const Device device{injector.wrap(fabric.process(Host{0}))};
  const ProtectionDomain pd{device};
  const CompletionQueue cq{device, 16};
  QueuePair<Rc> qp{pd, cq};
  qp.connect(qp.address());
  const Fault fault = injector.inject(retry_exceeded().after(1));
  BOOST_TEST(posts(qp.post(Write{.id = 1}, Write{.id = 2}, Write{.id = 3})));
  BOOST_TEST(completes(cq, {1}));
  BOOST_TEST(completes(cq, {2, IBV_WC_RETRY_EXC_ERR}));
  BOOST_TEST(completes(cq, {3, IBV_WC_WR_FLUSH_ERR}));
  BOOST_TEST(stays_empty(cq));
  BOOST_TEST(fault.emulated());
}

BOOST_AUTO_TEST_SUITE_END()
