#pragma once

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <verbsim/testing/detail/checked_testbed.hpp>
#include <verbsim/testing/side.hpp>

/// Fixtures, predicates and matchers for GoogleTest, from `<verbsim/gtest.hpp>`. The names of
/// verbsim::testing that need no framework are here too.
namespace verbsim::gtest {

using testing::connected_pair;
using testing::explore_options;
using testing::options_from_environment;
using testing::Side;
using testing::SideOptions;

/// A Testbed for `TEST_F`. It fails its test on misuse or if a rule never fired, and explains a
/// test that failed. A device that is not there fails the test too: it is never skipped.
class Fixture : public ::testing::Test, public detail::CheckedTestbed {
 public:
  /// Throws as Testbed's constructor does.
  explicit Fixture(TestbedOptions options = options_from_environment())
      : CheckedTestbed(std::move(options)) {}
  Fixture(const Fixture&) = delete;
  Fixture& operator=(const Fixture&) = delete;

  /// The checks are here and not in `TearDown`, so that a derived fixture's members are gone.
  ~Fixture() override {  // NOLINT(bugprone-exception-escape): ADD_FAILURE does not throw.
    for (const std::string& failure : conclude(HasFatalFailure() || IsSkipped()))
      ADD_FAILURE() << failure;
    if (HasFailure()) explain();
  }

  /// For a test that makes this mistake on purpose.
  void tolerate(Misuse kind) { excuse(kind); }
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

}  // namespace verbsim::gtest
