#pragma once

#include <fmt/format.h>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>
#include "differential/program.hpp"

namespace differential {

/// A line for each step.
using Transcript = std::vector<std::string>;

/// Drops runs of steps, ever shorter, for as long as the program still `differs`.
template <class Differs>
Program shrink(Program program, Differs differs) {
  for (std::ptrdiff_t run = std::ssize(program) / 2; run > 0; run = run > 1 ? run / 2 : 0) {
    for (std::ptrdiff_t end = std::ssize(program); end >= run; end -= run) {
      Program shorter = program;
      shorter.erase(shorter.begin() + end - run, shorter.begin() + end);
      if (differs(shorter)) program = std::move(shorter);
    }
  }
  return program;
}

/// The steps that `seen` got through, with what each gave.
inline std::string account(const Program& program, const Transcript& expected,
                           const Transcript& seen) {
  std::string text;
  for (std::size_t i = 0; i < seen.size(); ++i) {
    text += fmt::format("{:3} {}\n      {}\n", i + 1, program[i].text(), expected[i]);
    if (seen[i] != expected[i]) text += fmt::format("  but {}\n", seen[i]);
  }
  return text;
}

}  // namespace differential
