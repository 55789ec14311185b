#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <verbsim/check/misuse.hpp>

#include "exec/stored_text.hpp"

namespace verbsim::exec {

/// Reasons that differ only in their numbers count as one. A process may die at any step, so
/// nothing here takes a lock.
class Reasons {
 public:
  enum class Severity : std::uint8_t {
    probe,    // A call that is not simulated, with which libraries look for optional features.
    handled,  // A refusal, drop or event. Healthy programs meet these as they start and end.
    failure,
  };

  struct Entry {
    std::atomic<std::uint64_t> likeness;
    std::atomic<std::uint64_t> count;
    std::atomic<std::uint64_t> reporters;  // A bit for each member of the process table, modulo 64.
    std::atomic<bool> written;
    std::atomic<Severity> severity;
    std::atomic<Misuse> misuse;  // Only among the checker's reports.
    StoredText<640> first;
  };

  template <class Describe>
  void add(std::string_view text, Describe describe, Severity severity, std::uint32_t reporter = 0,
           Misuse misuse = {}) {
    const std::uint64_t likeness = likeness_of(text);
    for (Entry& entry : entries) {
      std::uint64_t held = 0;
      if (entry.likeness.compare_exchange_strong(held, likeness)) {
        entry.first.assign(describe());
        entry.severity = severity;
        entry.misuse = misuse;
        entry.written = true;
      } else if (held != likeness) {
        continue;
      }
      ++entry.count;
      entry.reporters |= std::uint64_t{1} << reporter % 64;
      return;
    }
    ++left_out;
  }

  std::array<Entry, 96> entries{};
  std::atomic<std::uint64_t> left_out;

 private:
  static std::uint64_t likeness_of(std::string_view text) {
    std::string words;
    bool in_number = false;
    for (const char c : text) {
      in_number = (c >= '0' && c <= '9') || (in_number && (c == 'x' || (c >= 'a' && c <= 'f')));
      if (!in_number) words += c;
    }
    return std::hash<std::string>{}(words) | 1U;
  }
};

}  // namespace verbsim::exec
