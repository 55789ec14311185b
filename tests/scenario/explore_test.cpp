#include <verbsim/testbed/explore.hpp>

#include <set>
#include <verbsim/testbed/detail/schedule_file.hpp>
#include "scenario/scenario_file.hpp"

#include "search/transport_body.hpp"
#include "support.hpp"

BOOST_AUTO_TEST_SUITE(exploration)
using namespace support;

/// Returns how many of five writes failed. After each failure it connects anew.
static int write_five(Testbed& testbed) {
  auto [a, b] = connected_pair<Rc>(testbed);
  const Write write{.from = a.memory.slice(0, 64), .to = b.memory.remote()};
  int failures = 0;
  for (int written = 0; written < 5 && failures < 10;) {
    if (a.qp.post(write) && must(a.cq.wait()).ok()) {
      ++written;
      continue;
    }
    ++failures;
    for (Side<Rc>* side : {&a, &b}) side->qp.modify(ToReset{});
    a.qp.connect(b.qp.address());
    b.qp.connect(a.qp.address());
  }
  return failures;
}

BOOST_AUTO_TEST_CASE(a_sweep_fails_every_call_request_and_packet_once) {
  std::multiset<std::string> refused;
  std::uint64_t interrupted = 0;
  const Exploration found = sweep([&](Testbed& testbed) {
    try {
      interrupted += write_five(testbed) != 0 ? 1U : 0U;
    } catch (const Error& error) {
      refused.insert(error.call());
      throw;
    }
  });
  BOOST_TEST(found.defects.empty(), found.text());
  BOOST_TEST(found.faults_fired == found.runs - 1);
  BOOST_TEST(found.failed_cleanly == refused.size());
  // Two errnos on each of two hosts.
  BOOST_TEST(refused.count("ibv_reg_mr") == 4U);
  BOOST_TEST(interrupted >= 5U * 6);
}

BOOST_AUTO_TEST_CASE(a_sweep_finds_hangs_misuse_and_exceptions) {
  const auto first_defect = [](const std::function<void(Side<Rc>&)>& on_failure) {
    const auto body = [&](Testbed& testbed) {
      auto [a, b] = connected_pair<Rc>(testbed);
      const Write write{.from = a.memory.slice(0, 64), .to = b.memory.remote()};
      for (int i = 0; i < 3; ++i) {
        if (a.qp.post(write) && !must(a.cq.wait()).ok() && i == 2) on_failure(a);
        if (a.qp.state() == IBV_QPS_ERR) return;
      }
    };
    const Exploration found = sweep(body, {.kinds = {Kind::remote_access}});
    BOOST_TEST_REQUIRE(found.defects.size() == 1U);
    BOOST_TEST(found.defects[0].faults == std::vector<std::string>{"remote-access:host=0,after=2"});
    return found.defects[0].what;
  };
  BOOST_TEST(first_defect([](Side<Rc>& a) { static_cast<void>(a.cq.wait()); }).starts_with("hang"));
  BOOST_TEST(first_defect([](Side<Rc>& a) {
               a.device.backend().alloc_pd(a.device.native());
             }).starts_with("misuse, leak"));
  BOOST_TEST(first_defect([](Side<Rc>&) { throw std::logic_error("lost"); }) == "exception, lost");
}

BOOST_AUTO_TEST_CASE(a_clean_failure_is_a_defect_where_recovery_is_promised) {
  const Exploration found = sweep(write_five, {.kinds = {Kind::call_error}, .must_recover = true});
  BOOST_TEST(found.defects.size() == 10U);
  BOOST_TEST(found.defects.at(0).what.starts_with("failure"));
}

BOOST_AUTO_TEST_CASE(a_body_that_fails_with_no_fault_is_not_explored) {
  const auto body = [](Testbed& testbed) {
    const CompletionQueue cq{testbed.open(Host{0}), 1 << 30};
  };
  for (const Exploration& found : {sweep(body), search(body)}) {
    BOOST_TEST(found.runs == 1U);
    BOOST_TEST(found.defects.at(0).faults.empty());
  }
}

BOOST_AUTO_TEST_CASE(a_search_shrinks_a_defect_to_the_faults_that_it_needs) {
  const auto body = [](Testbed& testbed) {
    if (write_five(testbed) >= 2) throw std::logic_error("it recovers only once");
  };
  const ExploreOptions options{
      .kinds = {Kind::remote_access, Kind::drop, Kind::delay, Kind::duplicate}, .most_faults = 8};
  const Defect defect = search(body, options).defects.at(0);
  BOOST_TEST(defect.faults.size() == 2U);
  BOOST_TEST(search(body, options).defects.at(0).scenario == defect.scenario);

  const detail::Scenario scenario = detail::parse_scenario(defect.scenario, "found.toml");
  Testbed testbed{{.seed = must(scenario.seed)}};
  const Fault first = testbed.inject(detail::rule_from(scenario.faults.at(0)));
  const Fault second = testbed.inject(detail::rule_from(scenario.faults.at(1)));
  BOOST_CHECK_THROW(body(testbed), std::logic_error);
}

BOOST_AUTO_TEST_CASE(a_sweep_spares_the_calls_that_open_an_actors_device) {
  const auto body = [](Testbed& testbed) {
    testbed.spawn(Host{0}, [](Device& device) { const ProtectionDomain pd{device}; });
    testbed.run();
  };
  const Exploration found = sweep(body, {.must_recover = true});
  BOOST_TEST(!found.defects.empty());
  for (const Defect& defect : found.defects)
    BOOST_TEST(mentions(defect.what, "ibv_alloc_pd"), defect.what);
}

BOOST_AUTO_TEST_CASE(a_saved_schedule_holds_what_toml_has_no_integer_for) {
  const detail::RuleSpec rule{.kind = Kind::descriptor_exhaustion, .pool = "01"};
  const auto scenario = detail::parse_scenario(detail::schedule_file({}, unlimited, {rule}), "f");
  BOOST_TEST((scenario.seed == unlimited && scenario.faults.at(0).pool == "01"));
}

BOOST_AUTO_TEST_CASE(a_search_finds_an_order_of_actors) {
  const auto body = [](Testbed& testbed) {
    std::string order;
    for (const char name : {'a', 'b', 'c'})
      testbed.spawn(Host{0}, [&order, name] { order += name; });
    testbed.run();
    if (order == "cab") throw std::logic_error(order);
  };
  const Defect defect = search(body).defects.at(0);
  BOOST_TEST(defect.faults.empty());
  Testbed testbed{{.seed = defect.seed}};
  BOOST_CHECK_THROW(body(testbed), std::logic_error);
}

BOOST_AUTO_TEST_CASE(the_transport_never_hangs_or_delivers_wrongly) {
  const ExploreOptions any{.testbed = {.hosts = varied_hosts}, .seeds = seed_count() * 2 / 3};
  BOOST_TEST(survives_search(run_varied_workload, any));
  BOOST_TEST(survives_search(run_varied_workload, faults_that_pass(any)));
}

BOOST_AUTO_TEST_SUITE_END()
