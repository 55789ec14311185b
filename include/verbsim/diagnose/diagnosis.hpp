#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <variant>
#include <vector>
#include <verbsim/core/kind.hpp>
#include <verbsim/diagnose/detail/readings.hpp>
#include <verbsim/diagnose/evidence.hpp>
#include <verbsim/profile/profile.hpp>

namespace verbsim {

/// What lies behind a program's symptoms.
struct Diagnosis {
  /// Empty for a failure that fits no known kind.
  std::optional<Kind> kind;
  /// The symptom nearest to the cause, whatever flushes and echoes were seen before it.
  Symptom root;
  std::vector<std::string> causes;  ///< The likeliest first.
  std::string remedy;               ///< What to do about it. It is empty if there is no `kind`.
};

/// Empty if nothing failed. `adapter`, from Backend::profile, settles statuses that differ by
/// model.
inline std::optional<Diagnosis> diagnose(const Evidence& evidence,
                                         const Profile* adapter = nullptr) {
  std::vector<detail::Reading> readings;
  for (const Symptom& symptom : evidence.symptoms()) {
    readings.push_back(std::visit(
        [&](const auto& what) { return detail::read_symptom(what, adapter); }, symptom.what));
  }
  if (readings.empty()) return std::nullopt;
  std::vector<detail::Clue> clues;
  for (const detail::Reading& reading : readings) {
    clues.push_back({.standing = reading.standing,
                     .accounted_for_by = reading.accounted_for_by,
                     .where = evidence.symptoms()[clues.size()].where});
    if (reading.explanation != nullptr) clues.back().kind = reading.explanation->kind;
  }
  const std::size_t root = detail::rank(clues, detail::Coverage::complete).front();
  if (readings[root].standing == detail::Standing::harmless) return std::nullopt;
  Diagnosis diagnosis{std::nullopt, evidence.symptoms()[root], {}, {}};
  if (const detail::Explanation* explanation = readings[root].explanation) {
    diagnosis.kind = explanation->kind;
    diagnosis.remedy = explanation->remedy;
    diagnosis.causes = causes_of(*explanation);
  }
  return diagnosis;
}

/// The kind of one failed call, if it has one.
inline std::optional<Kind> kind_of(const Error& error) {
  const detail::Explanation* explanation =
      detail::read_symptom(error.failure(), nullptr).explanation;
  return explanation != nullptr ? std::optional{explanation->kind} : std::nullopt;
}

}  // namespace verbsim
