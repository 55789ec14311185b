// The server's threads run under the seeded scheduler, since this links verbsim::threads.
#include <gmock/gmock.h>

#include <verbsim/gtest.hpp>

#include "client.hpp"
#include "server.hpp"

namespace {

using namespace std::chrono_literals;
using namespace verbsim;
using namespace verbsim::gtest;

constexpr Host server_host{0};
constexpr Host client_host{1};

/// A client adds 1, 2 and 3. Returns how often it failed over.
std::size_t add_three_amounts(const Testbed& testbed) {
  std::vector<ledger::Path> paths;
  for (int index = 0; index < testbed.options().adapters; ++index) {
    const std::string adapter =
        testbed.simulated() ? "mlx5_" + std::to_string(index) : testbed.options().device;
    paths.push_back({adapter, testbed.address(testbed.open(server_host, {adapter}))});
  }
  std::size_t failovers = 0;
  bool done = false;
  testbed.spawn(server_host, [&](Device& device) {
    ledger::Server server;
    for (const ledger::Path& path : paths)
      server.serve_on(device.open_another({path.adapter}), path.address);
    while (!done) device.sleep_for(100ms);
  });
  testbed.spawn(client_host, [&](Device& device) {
    device.sleep_for(testbed.simulated() ? 50ms : 500ms);
    ledger::Client client{device, 7, paths};
    EXPECT_EQ(client.add(1), 1);
    EXPECT_EQ(client.add(2), 3);
    EXPECT_EQ(client.add(3), 6);
    failovers = client.failovers();
    done = true;
  });
  testbed.run();
  return failovers;
}

using Ledger = TwoHosts;

TEST_F(Ledger, AddsWithNoFailover) { EXPECT_EQ(add_three_amounts(*this), 0U); }

class TwoRails : public Fixture {
 public:
  TwoRails() : Fixture({.adapters = 2}) {}
};

TEST_F(TwoRails, AClientFailsOverWhenItsPortGoesDown) {
  const Fault fault = inject(port_down().on(client_host).after(1));
  EXPECT_EQ(add_three_amounts(*this), 1U);
}

TEST_F(TwoRails, ARequestWhoseReplyWasLostIsNotAppliedTwice) {
  const Fault fault = inject(retry_exceeded().on(server_host).after(1));
  EXPECT_EQ(add_three_amounts(*this), 1U);
}

class OneRail : public Fixture {
 public:
  OneRail() : Fixture(TestbedOptions{}) {}
};

TEST_F(OneRail, TheServerOpensItsAdapterAgainAfterAReset) {
  const Fault fault = inject(device_fatal().on(server_host).after(1).duration(2s));
  EXPECT_GT(add_three_amounts(*this), 1U);
}

TEST(Exploring, NoFaultAndNoInterleavingChangesTheTotals) {
  const ExploreOptions options{.testbed = {.adapters = 2, .strict = true},
                               .kinds = {Kind::retry_exceeded, Kind::cm_failure, Kind::port_down,
                                         Kind::drop, Kind::queue_full},
                               .must_recover = true,
                               .seeds = 30};
  const auto body = [](Testbed& testbed) { add_three_amounts(testbed); };
  EXPECT_THAT(body, SurvivesSweep(options));
  EXPECT_THAT(body, SurvivesSearch(options));
}

}  // namespace
