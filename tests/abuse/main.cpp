// verbsim exec --time-scale 1000 -- abuse kill|scribble|threads COUNT
#include <span>
#include <string_view>
#include <verbsim/core/detail/parse.hpp>

#include "abuse/killing.hpp"
#include "abuse/scribbling.hpp"
#include "abuse/threads.hpp"

int main(int argc, char** argv) try {
  const std::span arguments{argv, static_cast<std::size_t>(argc)};
  abuse::require(argc == 3, "usage: abuse kill|scribble|threads COUNT");
  constexpr auto names = std::to_array<std::string_view>({"kill", "scribble", "threads"});
  constexpr std::array ways{abuse::kill_at_random, abuse::scribble_on_a_victim,
                            abuse::share_queues};
  ways.at(verbsim::detail::choose("abuse", arguments[1], names))(
      verbsim::detail::parse_count(arguments[2], 1, 60'000));
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  std::fputs("\n", stderr);
  return 1;
}
