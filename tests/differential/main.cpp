// Compares the rxe profile with real Soft-RoCE, on generated programs.
//   differential FIRST_SEED COUNT [FIGURE]
// The device is the one that VERBSIM_DEVICE names. With FIGURE, it is instead the same profile with
// that flag turned over, which shows that the comparison would notice.

#include <fmt/format.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <iterator>
#include <set>
#include <span>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/profile/detail/parameters.hpp>
#include <verbsim/profile/lookup.hpp>

#include "differential/comparison.hpp"
#include "differential/generator.hpp"

namespace {

using namespace differential;
using namespace verbsim;

Profile with_flag_turned(Profile profile, std::string_view name) {
  const Profile before = profile;
  detail::each_parameter(profile,
                         [&]<class T>(const detail::ParameterKey& key, Figure<T>& parameter) {
                           if constexpr (std::is_same_v<T, bool>)
                             parameter.value = parameter.value != (key.name == name);
                         });
  if (profile == before) throw std::invalid_argument(fmt::format("there is no flag {}", name));
  return profile;
}

int compare(const Comparison& comparison, std::uint64_t first, std::uint64_t count, int workers) {
  constexpr std::uint64_t most_shrunk = 2;
  std::atomic<std::uint64_t> next = first;
  std::atomic<std::uint64_t> steps = 0;
  std::atomic<std::uint64_t> slow = 0;
  std::atomic<std::uint64_t> cut = 0;
  const auto work = [&] {
    std::vector<std::uint64_t> suspects;
    for (std::uint64_t seed = 0; (seed = next++) < first + count;) {
      const Program whole = Generator::write(seed);
      const Program program = comparison.comparable(whole);
      if (program.size() != whole.size()) ++cut;
      steps += program.size();
      const Comparison::Verdict verdict = comparison.judge(program);
      if (verdict == Comparison::Verdict::same_with_patience) ++slow;
      if (verdict == Comparison::Verdict::different) suspects.push_back(seed);
    }
    return suspects;
  };
  std::vector<std::future<std::vector<std::uint64_t>>> running(static_cast<std::size_t>(workers));
  for (auto& worker : running) worker = std::async(std::launch::async, work);
  std::set<std::uint64_t> suspects;
  for (auto& worker : running)
    std::ranges::copy(worker.get(), std::inserter(suspects, suspects.end()));

  std::uint64_t different = 0;
  for (const std::uint64_t seed : suspects) {
    const Program program = comparison.comparable(Generator::write(seed));
    // Other programs can delay the device's timers, so it is judged once more alone.
    if (comparison.judge(program) != Comparison::Verdict::different) {
      ++slow;
      continue;
    }
    const Program shown = different++ < most_shrunk ? comparison.shrink(program) : program;
    fmt::print("seed {} differs, in {} of its {} steps:\n{}\n", seed, shown.size(), program.size(),
               comparison.account(shown));
    std::fflush(stdout);
  }
  fmt::print(
      "{} programs of {} steps, {} cut short at a race: {} differ, and {} agreed only when run "
      "again slowly\n",
      count, steps.load(), cut.load(), different, slow.load());
  return different == 0 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::span arguments{argv, static_cast<std::size_t>(argc)};
  const char* device =
      std::getenv("VERBSIM_DEVICE");  // NOLINT(concurrency-mt-unsafe): no thread yet.
  if (argc != 4 && (argc != 3 || device == nullptr)) {
    throw std::invalid_argument(
        "usage: VERBSIM_DEVICE=rxe0 differential FIRST_SEED COUNT [FIGURE]");
  }
  const Profile& profile = profile_named("rxe");
  const std::uint64_t first = detail::parse_count(arguments[1]);
  const std::uint64_t count = detail::parse_count(arguments[2], 1);
  // A real device's programs spend most of their time waiting for its timers.
  if (argc == 3) return compare({profile, device, nullptr}, first, count, 12);
  const Profile altered = with_flag_turned(profile, arguments[3]);
  return compare({profile, "", &altered}, first, count, 1);
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  std::fputs("\n", stderr);
  return 2;
}
