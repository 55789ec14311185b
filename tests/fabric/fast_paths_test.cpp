// The same seeded programs with the fast paths on and off. Equal digests mean that every packet,
// completion and event came at the same nanosecond.
#include <verbsim/core/detail/fast_paths.hpp>

#include <boost/test/unit_test.hpp>
#include <random>
#include <string>
#include <verbsim/testing.hpp>

#include "differential/generator.hpp"
#include "differential/interpreter.hpp"
#include "differential/observer.hpp"
#include "search/transport_body.hpp"

namespace {

using namespace verbsim;
using namespace std::chrono_literals;

/// `run` returns an account of all that it saw.
template <class Run>
void check_same_either_way(std::uint64_t seeds, Run run) {
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    const std::string fast = run(seed);
    detail::uses_fast_paths = false;
    const std::shared_ptr<void> restore{nullptr, [](void*) { detail::uses_fast_paths = true; }};
    BOOST_TEST_REQUIRE(fast == run(seed), "seed " << seed << " differs");
  }
}

/// Sends and writes of up to 1 MiB to its peer, some of which go wrong midway.
class LongTalker {
 public:
  LongTalker(const Testbed& testbed, Host host, std::uint64_t seed)
      : device_(testbed.open(host)), random_(seed) {
    std::mt19937_64 filling{seed};
    std::ranges::generate(source_.bytes().first(64 * KiB),
                          [&] { return static_cast<std::byte>(filling()); });
    for (std::uint64_t at = 64 * KiB; at < MiB; at += 64 * KiB)
      std::copy_n(source_.bytes().data() + at / KiB, 63 * KiB, source_.bytes().data() + at);
  }

  void connect(const LongTalker& peer, std::uint32_t mtu) {
    qp_.modify(Rc::Init{});
    qp_.modify(Rc::ReadyToReceive{.peer = peer.qp_.address(), .path_mtu = mtu});
    qp_.modify(Rc::ReadyToSend{.retries = {.timeout = 8, .count = 2}});
    remote_ = peer.target_->remote();
  }

  void talk(std::string& account) {
    for (int step = 0; step < 24; ++step) {
      act();
      // Spinning, sleeping and blocking each cut a run of packets in another way.
      std::optional<Completion> done = cq_.wait(random_() % 2 == 0 ? 0us : 20us);
      device_.sleep_for(Duration{random_() % 4 * (random_() % 9000)});
      account += fmt::format("{} {} {}\n", device_.now().count(), done ? name(done->status()) : "-",
                             sample());
    }
  }

 private:
  void act() {
    const Slice from =
        source_.slice(random_() % 100, random_() % (MiB >> random_() % 8) % (MiB - 100));
    const std::uint64_t choice = random_() % 64;
    if (choice == 0) {
      target_.reset();
    } else if (choice == 1) {
      qp_.modify(ToError{});
    } else if (choice < 30 && target_) {
      static_cast<void>(qp_.post(Receive{target_->slice(0, choice == 2 ? 50 * KiB : MiB)}));
    } else if (choice < 42) {
      static_cast<void>(qp_.post(Send{from}));
    } else {
      static_cast<void>(qp_.post(Write{from, remote_}));
    }
  }

  /// It shows how far a message has come.
  [[nodiscard]] std::uint64_t sample() const {
    std::uint64_t sum = 0;
    for (std::size_t at = 0; target_ && at < MiB; at += 1021)
      sum = sum * 31 + std::to_integer<std::uint64_t>(target_->bytes()[at]);
    return sum;
  }

  Device device_;
  std::mt19937_64 random_;
  ProtectionDomain pd_{device_};
  CompletionQueue cq_{device_, 64};
  Region<> source_{pd_, MiB};
  std::optional<Region<Access::all>> target_{std::in_place, pd_, MiB};
  QueuePair<Rc> qp_{pd_, cq_, {.capacity = {32, 32}}};
  RemoteSlice remote_;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(fast_paths)

BOOST_AUTO_TEST_CASE(change_nothing_for_random_verbs_programs) {
  check_same_either_way(150, [](std::uint64_t seed) {
    const Profile& profile = profile_named(seed % 2 == 0 ? "rxe" : "connectx-6-roce");
    const Fabric fabric{{.hosts = {profile}}};
    const auto backend = fabric.process(Host{});
    differential::Objects objects{*backend, profile.device_name};
    differential::Interpreter interpreter{objects};
    std::mt19937_64 random{seed};
    std::string account;
    for (const differential::Step& step : differential::Generator::write(seed)) {
      account += interpreter.run(step);
      backend->sleep_for(std::to_array<Duration>({0us, 1100ns, 5us, 1ms}).at(random() % 4));
      account += differential::observe(objects);
    }
    return account + fmt::to_string(fabric.trace().digest());
  });
}

BOOST_AUTO_TEST_CASE(change_nothing_for_long_messages) {
  check_same_either_way(40, [](std::uint64_t seed) {
    const Testbed testbed{{.seed = seed, .check = false}};
    LongTalker first{testbed, Host{0}, seed};
    LongTalker second{testbed, Host{seed % 5 == 0 ? 0 : 1}, ~seed};
    first.connect(second, seed % 3 == 0 ? 1024 : 4096);
    second.connect(first, seed % 3 == 0 && seed % 7 != 0 ? 1024 : 4096);
    const Fault loss = testbed.inject(
        Rule{Kind::drop}.every(150).from(60us * (seed % 8)).until(60us * (seed % 8) + 20us));
    std::string account;
    testbed.spawn(Host{0}, [&] { first.talk(account); });
    testbed.spawn(Host{1}, [&] { second.talk(account); });
    testbed.run();
    return account + fmt::to_string(testbed.trace().digest());
  });
}

BOOST_AUTO_TEST_CASE(change_nothing_for_the_transport_under_faults) {
  check_same_either_way(12, [](std::uint64_t seed) {
    std::string account;
    const auto body = [&](Testbed& testbed) {
      support::run_varied_workload(testbed);
      account += fmt::format("{}\n", testbed.trace().digest());
    };
    ExploreOptions options =
        support::faults_that_pass({.testbed = {.hosts = support::varied_hosts, .seed = seed}});
    options.seeds = 1;
    BOOST_TEST(search(body, options).faults_fired > 0U);
    return account;
  });
}

BOOST_AUTO_TEST_SUITE_END()
