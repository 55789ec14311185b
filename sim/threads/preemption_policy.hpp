#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <random>
#include <verbsim/core/units.hpp>

namespace verbsim::threads {

/// The choices that a seed makes among threads.
class PreemptionPolicy {
 public:
  // Some races need many switches, and others need one thread to be left alone for long.
  explicit PreemptionPolicy(std::uint64_t seed) : random_(~seed), one_in_(2U << random_() % 5) {}

  /// For how long the running thread loses its core, if it does. Time must be able to pass, or
  /// a request could never complete between two lines of the code that posted it.
  std::optional<Duration> stall() {
    if (random_() % one_in_ != 0) return std::nullopt;
    constexpr unsigned doublings = 11;
    const std::uint64_t draw = random_() % (doublings + 5);
    return draw < doublings ? std::chrono::microseconds{1} * (1 << draw) : Duration{};
  }

  std::size_t pick(std::size_t count) { return random_() % count; }

 private:
  std::mt19937_64 random_;
  std::uint64_t one_in_;
};

}  // namespace verbsim::threads
