#pragma once

#include <sys/resource.h>

#include <chrono>
#include <stdexcept>

namespace bench {

template <class Work>
double seconds_for(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
}

inline double peak_kib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss);
}

inline void require(bool holds) {
  if (!holds) [[unlikely]]
    throw std::runtime_error("the work went wrong");
}

}  // namespace bench
