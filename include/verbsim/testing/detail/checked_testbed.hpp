#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <iostream>
#include <set>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/testbed/testbed.hpp>
#include <verbsim/testing/environment.hpp>

namespace verbsim::detail {

/// What the fixtures of both test frameworks do as their test ends.
class CheckedTestbed : public Testbed {
 protected:
  explicit CheckedTestbed(TestbedOptions options) : Testbed(std::move(options)) {}

  /// From the environment. `profile` may be null.
  static TestbedOptions options_for(int hosts, const Profile* profile) {
    TestbedOptions options = testing::options_from_environment();
    options.hosts = hosts;
    if (profile != nullptr) options.profile = *profile;
    return options;
  }

  void excuse(Misuse kind) { tolerated_.insert(kind); }

  /// The reasons to fail a test. One that was `cut_short` has no rules or objects to answer for.
  std::vector<std::string> conclude(bool cut_short) {
    std::vector<std::string> failures;
    for (const std::string& rule : cut_short ? std::vector<std::string>{} : unfired())
      failures.push_back(fmt::format("the fault {} never fired", rule));
    try {
      end_own_process();
    } catch (const std::exception& failure) {
      failures.emplace_back(failure.what());
    } catch (...) {  // NOLINT(bugprone-empty-catch): an assertion's, which has been counted.
    }
    if (cut_short) return failures;
    for (const MisuseReport& report : misuse()) {
      if (!tolerated_.contains(report.kind))
        failures.push_back(fmt::format("misuse, {}: {}", name(report.kind), report.text));
    }
    for (const MisuseReport& report : warnings()) {
      if (!tolerated_.contains(report.kind))
        std::cerr << "verbsim: warning, " << name(report.kind) << ": " << report.text << '\n';
    }
    return failures;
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

 private:
  std::set<Misuse> tolerated_;
};

}  // namespace verbsim::detail
