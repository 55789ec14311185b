#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/profile/profile.hpp>
#include "log/ranking.hpp"

namespace verbsim::detail::log {

/// What a reproduction starts from.
struct Report {
  const Explanation& explanation;
  const Finding& finding;
  const Findings& log;
  const Profile& adapter;

  [[nodiscard]] std::string_view call() const { return call_of(finding); }
  /// A number that the log gave, if it is one that a scenario can use.
  [[nodiscard]] std::optional<std::uint64_t> number(Label label, std::uint64_t least,
                                                    std::uint64_t most) const {
    const auto value = finding.number(label);
    return value >= least && value <= most ? value : std::nullopt;
  }
  [[nodiscard]] std::string errno_or(int otherwise) const {
    return errno_name(finding.what.code.value_or(0) != 0 ? *finding.what.code : otherwise);
  }
};

/// The parts of a scenario file that differ by diagnosis, as TOML. None holds text from the log.
struct Script {
  std::string how;
  std::vector<std::string> steps{};
  std::string workload{};
  std::string fault{};
  /// Besides the diagnosis.
  std::string expected{};
  /// Empty if there is no recovery to expect.
  std::string with_recovery{};
};

}  // namespace verbsim::detail::log
