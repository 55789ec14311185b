// Compares the rxe profile's control paths with real Soft-RoCE, on generated programs of C calls.
//   differential_control cm|objects FIRST_SEED COUNT [PROFILE [OTHER]]
// The device is the one that VERBSIM_DEVICE names. With PROFILE, it is instead that simulated
// adapter, which shows that the comparison would notice. OTHER takes the place of the rxe profile.

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <span>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/profile/lookup.hpp>
#include <verbsim/testbed/testbed.hpp>

#include "differential/control/cm_generator.hpp"
#include "differential/control/cm_interpreter.hpp"
#include "differential/control/object_generator.hpp"
#include "differential/control/object_interpreter.hpp"
#include "differential/transcript.hpp"

namespace {

using namespace differential;
using namespace verbsim;
using namespace std::chrono_literals;

template <class Interpreter>
Transcript run(const Program& program, const Surroundings& where, const Transcript* expected) {
  Interpreter interpreter{where};
  Transcript transcript;
  for (const Step& step : program) {
    const std::string* awaited = expected != nullptr ? &expected->at(transcript.size()) : nullptr;
    transcript.push_back(interpreter.run(step, awaited));
    if (awaited != nullptr && transcript.back() != *awaited) break;
  }
  return transcript;
}

/// While a testbed lives, this thread's C calls go to it.
template <class Interpreter>
Transcript simulate(const Profile& profile, const Program& program, const Transcript* expected) {
  const Testbed testbed{{.hosts = 1, .profile = profile, .check = false}};
  return run<Interpreter>(program, {testbed.address(Host{}), 1ms}, expected);
}

/// `reference` is null for the real device.
template <class Generator, class Interpreter>
int compare(std::uint64_t first, std::uint64_t count, const char* device, const Profile& profile,
            const Profile* reference) {
  constexpr std::uint64_t most_shrunk = 2;
  const std::string address =
      reference == nullptr ? Testbed{{.device = device, .profile = {}}}.address(Host{}) : "";
  Transcript expected;
  Transcript seen;
  const auto differs = [&](const Program& program, Duration pause) {
    expected = simulate<Interpreter>(profile, program, nullptr);
    seen = reference != nullptr ? simulate<Interpreter>(*reference, program, &expected)
                                : run<Interpreter>(program, {address, pause}, &expected);
    return seen != expected;
  };
  // A real device cannot say that it has finished, so a difference must also show at a slow pace.
  const auto differs_slowly = [&](const Program& program) {
    return differs(program, 10ms) && differs(program, 50ms);
  };
  std::uint64_t steps = 0;
  std::uint64_t slow = 0;
  std::uint64_t different = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    Program program = Generator::write(seed);
    steps += program.size();
    if (!differs(program, 1ms)) continue;
    if (!differs_slowly(program)) {
      ++slow;
      continue;
    }
    program.resize(seen.size());
    if (different++ < most_shrunk) {
      program = shrink(program, [&](const Program& shorter) { return differs(shorter, 3ms); });
      differs(program, 50ms);
    }
    fmt::print("seed {} differs, in {} steps:\n{}\n", seed, program.size(),
               account(program, expected, seen));
    std::fflush(stdout);
  }
  fmt::print("{} programs of {} steps: {} differ, and {} agreed only when run again slowly\n",
             count, steps, different, slow);
  return different == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span arguments{argv, static_cast<std::size_t>(argc)};
  const char* device = std::getenv("VERBSIM_DEVICE");  // NOLINT(concurrency-mt-unsafe): no thread.
  const std::string_view suite = argc > 1 ? arguments[1] : "";
  if ((suite != "cm" && suite != "objects") || argc < (device == nullptr ? 5 : 4) || argc > 6) {
    throw std::invalid_argument(
        "usage: VERBSIM_DEVICE=rxe0 differential_control cm|objects FIRST_SEED COUNT [PROFILE "
        "[OTHER]]");
  }
  const std::uint64_t first = detail::parse_count(arguments[2]);
  const std::uint64_t count = detail::parse_count(arguments[3], 1);
  const Profile* reference = argc > 4 ? &profile_named(arguments[4]) : nullptr;
  const Profile& profile = profile_named(argc > 5 ? arguments[5] : "rxe");
  return suite == "cm"
             ? compare<CmGenerator, CmInterpreter>(first, count, device, profile, reference)
             : compare<ObjectGenerator, ObjectInterpreter>(first, count, device, profile,
                                                           reference);
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  std::fputs("\n", stderr);
  return 2;
}
