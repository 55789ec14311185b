#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <boost/test/results_collector.hpp>
#include <boost/test/unit_test.hpp>
#include <cstddef>
#include <exception>
#include <iostream>
#include <set>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/testbed/testbed.hpp>
#include <verbsim/testing/environment.hpp>

namespace verbsim::testing {

/// A Testbed that fails its test on misuse or if a rule never fired, and explains a test that
/// failed. A device that is not there fails the test too: it is never skipped.
class Fixture : public Testbed {
 public:
  explicit Fixture(TestbedOptions options = options_from_environment())
      : Testbed(std::move(options)) {}
  Fixture(const Fixture&) = delete;
  Fixture& operator=(const Fixture&) = delete;

  ~Fixture() {  // NOLINT(bugprone-exception-escape): BOOST_ERROR does not throw.
    const bool aborted = std::uncaught_exceptions() > 0;
    for (const std::string& rule : aborted ? std::vector<std::string>{} : unfired()) {
      BOOST_ERROR("the fault " << rule << " never fired");
    }
    if (!aborted) fail_for_misuse();
    if (aborted || unexpected_failures() > 0) explain();
  }

  /// For a test that makes this mistake on purpose.
  void tolerate(Misuse kind) { tolerated_.insert(kind); }

 private:
  void fail_for_misuse() {
    end_own_process();
    for (const MisuseReport& report : misuse()) {
      if (!tolerated_.contains(report.kind))
        BOOST_ERROR("misuse, " << name(report.kind) << ": " << report.text);
    }
    // Boost.Test shows its own warnings only at a log level that few runs use.
    for (const MisuseReport& report : warnings()) {
      if (!tolerated_.contains(report.kind))
        std::cerr << "verbsim: warning, " << name(report.kind) << ": " << report.text << '\n';
    }
  }

  static long unexpected_failures() {
    namespace boost_test = boost::unit_test;
    const auto& test = boost_test::framework::current_test_case();
    const auto& results = boost_test::results_collector.results(test.p_id);
    return static_cast<long>(results.p_assertions_failed) -
           static_cast<long>(test.p_expected_failures);
  }

  void explain() const {
    constexpr std::size_t reasons_shown = 10;
    constexpr std::size_t events_shown = 40;
    const TestbedOptions& chosen = options();
    std::string text =
        fmt::format("verbsim: replay with VERBSIM_DEVICE={} VERBSIM_PROFILE={} VERBSIM_SEED={}\n",
                    chosen.device, chosen.profile ? chosen.profile->name : "native", chosen.seed);
    const auto reasons = trace().reasons();
    if (!reasons.empty()) text += "verbsim: the first reasons:\n";
    for (std::size_t i = 0; i < std::min(reasons.size(), reasons_shown); ++i)
      text += reasons[i] + '\n';
    std::cerr << text << "verbsim: the end of the trace:\n" << trace().text(events_shown);
  }

  std::set<Misuse> tolerated_;
};

/// `Count` hosts on the device that the environment names.
template <int Count>
class Hosts : public Fixture {
 public:
  Hosts() : Fixture(with_hosts(options_from_environment())) {}
  /// For a test about one adapter model, whatever VERBSIM_PROFILE says.
  explicit Hosts(const Profile& profile)
      : Fixture(with_hosts(options_from_environment(), &profile)) {}

 private:
  static TestbedOptions with_hosts(TestbedOptions options, const Profile* profile = nullptr) {
    options.hosts = Count;
    if (profile != nullptr) options.profile = *profile;
    return options;
  }
};

using TwoHosts = Hosts<2>;

/// A decorator that skips a test on real devices, and says why: `*simulator_only("it drops
/// packets")`.
inline boost::unit_test::precondition simulator_only(std::string reason) {
  return boost::unit_test::precondition{
      [reason = std::move(reason)](boost::unit_test::test_unit_id) {
        boost::test_tools::assertion_result allowed{options_from_environment().device == "sim"};
        allowed.message() << reason;
        return allowed;
      }};
}

}  // namespace verbsim::testing
