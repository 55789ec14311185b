// Users' tests in GoogleTest. Those of the suite Failing are meant to fail, and gtest_test.sh reads
// what they print.
#include <gmock/gmock.h>

#include <csignal>
#include <verbsim/gtest.hpp>

namespace {

using namespace std::chrono_literals;
using namespace verbsim;
using namespace verbsim::gtest;

using Passing = TwoHosts;
using Failing = TwoHosts;

void write_once(Testbed& testbed) {
  auto [a, b] = connected_pair<Rc>(testbed);
  if (a.qp.post(Write{})) static_cast<void>(a.cq.wait());
}

void expect_the_write(Testbed& testbed) {
  auto [a, b] = connected_pair<Rc>(testbed);
  if (!a.qp.post(Write{})) return;
  EXPECT_THAT(a.cq, Completes());
}

TEST_F(Passing, Matchers) {
  const Fault fault = inject(retry_exceeded().on(host(0)).after(1));
  auto [a, b] = connected_pair<Rc>(*this);
  EXPECT_THAT(a.cq, StaysEmpty());
  ASSERT_THAT(a.qp.post(Write{.id = 1}, Write{.id = 2}), Posts());
  EXPECT_THAT(a.cq, Completes({.id = 1}));
  EXPECT_THAT(a.cq, Completes({.status = IBV_WC_RETRY_EXC_ERR}));
  EXPECT_THAT(a.qp, InState(IBV_QPS_ERR));
  EXPECT_THAT(b.qp, ::testing::Not(InState(IBV_QPS_ERR)));
  const Fault outage = inject(port_down().on(host(1)));
  EXPECT_THAT(b.device, Raises(IBV_EVENT_PORT_ERR));
}

TEST_F(Passing, Predicates) {
  auto [a, b] = connected_pair<Rc>(*this);
  ASSERT_TRUE(posts(a.qp.post(Write{.id = 1})));
  EXPECT_TRUE(completes(a.cq, {.id = 1}));
  EXPECT_TRUE(stays_empty(a.cq));
  EXPECT_TRUE(in_state(a.qp, IBV_QPS_RTS));
  EXPECT_FALSE(raises(a.device, IBV_EVENT_PORT_ERR, 1ms));
}

TEST_F(Passing, ToleratedMisuse) {
  tolerate(Misuse::sends_outstanding);
  auto [a, b] = connected_pair<Rc>(*this);
  EXPECT_THAT(a.qp.post(Send{}), Posts());
}

TEST(PassingSweeps, OfABodyThatChecksForErrors) {
  EXPECT_TRUE(survives_sweep(write_once));
  EXPECT_THAT(&write_once, SurvivesSearch({.seeds = 5}));
}

TEST_F(Failing, WrongId) {
  auto [a, b] = connected_pair<Rc>(*this);
  ASSERT_THAT(a.qp.post(Write{.id = 4}, Write{.id = 5}), Posts());
  EXPECT_THAT(a.cq, Completes({.id = 3}));
  // The mismatch must have taken only one.
  EXPECT_THAT(a.cq, Completes({.id = 5}));
}

TEST_F(Failing, IdleFault) { const Fault fault = inject(retry_exceeded().after(3)); }

TEST_F(Failing, AbandonedSend) {
  auto [a, b] = connected_pair<Rc>(*this);
  EXPECT_TRUE(posts(a.qp.post(Send{})));
}

TEST(FailingSweeps, Predicate) { EXPECT_TRUE(survives_sweep(expect_the_write)); }

TEST(FailingSweeps, UnderOneSeed) {
  const auto body = [](Testbed& testbed) { EXPECT_NE(testbed.options().seed, 3); };
  EXPECT_THAT(body, SurvivesSearch({.seeds = 5, .most_faults = 0}));
}

TEST(FailingSweeps, PlainSweep) {
  std::cout << sweep(expect_the_write, {.kinds = {Kind::retry_exceeded}}).text();
}

TEST(FailingSweeps, OfNothing) {
  const auto nothing = [](Testbed&) {};
  EXPECT_THAT(nothing, SurvivesSweep());
}

TEST(FailingSweeps, Crash) {
  EXPECT_TRUE(survives_sweep([](Testbed& testbed) {
    auto [a, b] = connected_pair<Rc>(testbed);
    if (a.qp.post(Write{}) && !a.cq.wait()->ok()) std::abort();
  }));
}

}  // namespace
