// Searches for defects in the transport: search FIRST_SEED COUNT
#include <fmt/format.h>

#include <exception>
#include <span>
#include <verbsim/core/detail/parse.hpp>

#include "search/transport_body.hpp"

int main(int argc, char** argv) try {
  using namespace verbsim;
  const std::span arguments{argv, static_cast<std::size_t>(argc)};
  if (argc != 3) throw std::invalid_argument("usage: search FIRST_SEED COUNT");
  const ExploreOptions any{
      .testbed = {.hosts = support::varied_hosts, .seed = detail::parse_count(arguments[1])},
      .seeds = detail::parse_count(arguments[2], 1)};
  for (const ExploreOptions& options : {support::faults_that_pass(any), any}) {
    const Exploration found = search(support::run_varied_workload, options);
    fmt::print("{}: {}", options.must_recover ? "faults that pass" : "any faults", found.text());
    if (!found.defects.empty() || found.faults_fired < options.seeds) return 1;
  }
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  return 2;
}
