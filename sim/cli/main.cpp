#include <CLI/CLI.hpp>
#include <cstdint>
#include <exception>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <verbsim/core/detail/parse.hpp>

#include "run_command.hpp"

namespace {

using namespace verbsim;

/// CLI11's own conversion would take -1 for a huge number, and 010 for octal.
template <class Number>
void add_number(CLI::App& command, const std::string& flag, std::optional<Number>& value,
                const std::string& help) {
  const auto read = [&value, flag](const std::string& text) {
    try {
      value = static_cast<Number>(detail::parse_count(text, 0, std::numeric_limits<Number>::max()));
    } catch (const std::invalid_argument& complaint) {
      throw CLI::ValidationError{flag, complaint.what()};
    }
  };
  command.add_option_function<std::string>(flag, read, help)->type_name("N");
}

void add_run(CLI::App& app, cli::RunArguments& arguments) {
  CLI::App& run =
      *app.add_subcommand("run", "Run scenarios, and compare what happens with what they expect");
  run.add_option("scenario", arguments.paths, "Scenario files, or folders of them")
      ->required()
      ->type_name("PATH");
  run.add_option("--device", arguments.device, "sim (the default), or a real device such as rxe0")
      ->type_name("NAME");
  add_number(run, "--port", arguments.port, "The device's port; by default the first active one");
  add_number(run, "--gid-index", arguments.gid_index,
             "The port's GID; by default the most routable one");
  add_number(run, "--seed", arguments.seed,
             "Decides the order of actors and chance faults; overrides a file's seed");
  run.add_flag("--json", arguments.json, "Print JSON instead of text");
  run.add_option("--junit", arguments.junit, "Also write a JUnit report")->type_name("FILE");
  run.add_flag("--trace", arguments.trace, "Include the last 2048 events of each run");
  run.footer(
      "Exit status: 0 as expected, 1 an expectation failed or a fault never fired, 2 bad input.\n\n"
      "Examples:\n"
      "  verbsim run scenarios/\n"
      "  verbsim run --device rxe0 --junit report.xml scenarios/memlock.toml");
}

int dispatch(int argc, char** argv) {
  CLI::App app{"Reproduces RDMA failures, on a simulated adapter or a real one.", "verbsim"};
  app.set_version_flag("--version", "verbsim " VERBSIM_VERSION);
  cli::RunArguments arguments;
  add_run(app, arguments);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::RequiredError{"A subcommand"};
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    cli::complain(std::string{error.what()} + " (see verbsim --help)");
    return cli::exit_bad_input;
  }
  return cli::run(arguments);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return dispatch(argc, argv);
  } catch (const std::exception& error) {
    cli::complain(error.what());
    return cli::exit_bad_input;
  }
}
