#pragma once

#include <boost/test/results_collector.hpp>
#include <boost/test/unit_test.hpp>
#include <exception>
#include <string>
#include <utility>
#include <verbsim/testing/detail/checked_testbed.hpp>

namespace verbsim::testing {

/// A Testbed that fails its test on misuse or if a rule never fired, and explains a test that
/// failed. A device that is not there fails the test too: it is never skipped.
class Fixture : public detail::CheckedTestbed {
 public:
  /// Throws as Testbed's constructor does.
  explicit Fixture(TestbedOptions options = options_from_environment())
      : CheckedTestbed(std::move(options)) {}
  Fixture(const Fixture&) = delete;
  Fixture& operator=(const Fixture&) = delete;

  /// Makes the checks.
  ~Fixture() {  // NOLINT(bugprone-exception-escape): BOOST_ERROR does not throw.
    const bool aborted = std::uncaught_exceptions() > 0;
    for (const std::string& failure : conclude(aborted)) BOOST_ERROR(failure);
    if (aborted || unexpected_failures() > 0) explain();
  }

  /// For a test that makes this mistake on purpose.
  void tolerate(Misuse kind) { excuse(kind); }

 private:
  static long unexpected_failures() {
    namespace boost_test = boost::unit_test;
    const auto& test = boost_test::framework::current_test_case();
    const auto& results = boost_test::results_collector.results(test.p_id);
    return static_cast<long>(results.p_assertions_failed) -
           static_cast<long>(test.p_expected_failures);
  }
};

/// `Count` hosts on the device that the environment names.
template <int Count>
class Hosts : public Fixture {
 public:
  /// With the profile that VERBSIM_PROFILE names.
  Hosts() : Fixture(options_for(Count, nullptr)) {}
  /// For a test about one adapter model, whatever VERBSIM_PROFILE says.
  explicit Hosts(const Profile& profile) : Fixture(options_for(Count, &profile)) {}
};

/// The usual fixture.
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
