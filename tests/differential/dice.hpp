#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <string_view>
#include <utility>
#include "differential/program.hpp"

namespace differential {

/// What every generator of programs needs.
class Dice {
 protected:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  // The standard's distributions differ between libraries, and a seed must not.
  int between(int least, int most) {
    return least + static_cast<int>(random_() % static_cast<unsigned>(most - least + 1));
  }
  bool chance(int percent) { return between(1, 100) <= percent; }
  int one_of(std::initializer_list<int> values) {
    return *(values.begin() + between(0, static_cast<int>(values.size()) - 1));
  }
  int rarely(int usual, std::initializer_list<int> others, int percent = 5) {
    return chance(percent) ? one_of(others) : usual;
  }
  int flag(int percent, int bit = 1) { return chance(percent) ? bit : 0; }

  void add(std::string_view call, Step::Arguments arguments) {
    program_.push_back({call, std::move(arguments)});
  }
  Program written() { return std::exchange(program_, {}); }

 private:
  std::mt19937_64 random_;
  Program program_;
};

}  // namespace differential
