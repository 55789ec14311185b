// libFuzzer's entry. VERBSIM_FUZZ names the target.
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const char* const target = std::getenv("VERBSIM_FUZZ");  // NOLINT(concurrency-mt-unsafe)
  fuzz::try_input(target != nullptr ? target : "", {reinterpret_cast<const char*>(data), size});
  return 0;
}
