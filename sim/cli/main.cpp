#include <CLI/CLI.hpp>
#include <cstdint>
#include <exception>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <verbsim/core/detail/parse.hpp>

#include <algorithm>
#include <memory>
#include <span>
#include <vector>
#include "cli/ctl_command.hpp"
#include "cli/doctor_command.hpp"
#include "cli/exec_command.hpp"
#include "cli/explain_command.hpp"
#include "cli/explore_command.hpp"
#include "cli/help.hpp"
#include "cli/profile_command.hpp"
#include "cli/run_command.hpp"
#include "exec/launchers.hpp"
#include "io/messages.hpp"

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

void add_device(CLI::App& command, std::string& device) {
  command
      .add_option_function<std::string>(
          "--device", [&device](const std::string& text) { device = detail::parse_device(text); },
          "sim (the default), or a real device such as rxe0")
      ->type_name("NAME");
}

template <class Arguments>
void add_recording(CLI::App& command, Arguments& arguments) {
  command.add_option("--pcap", arguments.pcap, "Write the traffic as RoCEv2, for Wireshark")
      ->type_name("FILE");
  command.add_option("--html", arguments.html, "Write a page with a sequence diagram")
      ->type_name("FILE");
}

void add_run(CLI::App& app, cli::RunArguments& arguments) {
  CLI::App& run =
      *app.add_subcommand("run", "Run scenarios, and compare what happens with what they expect");
  run.add_option("scenario", arguments.paths, "Scenario files, or folders of them")
      ->required()
      ->type_name("PATH");
  add_device(run, arguments.device);
  add_number(run, "--port", arguments.port, "The device's port; by default the first active one");
  add_number(run, "--gid-index", arguments.gid_index,
             "The port's GID; by default the most routable one");
  add_number(run, "--seed", arguments.seed,
             "Decides the order of actors and chance faults; overrides a file's seed");
  run.add_flag("--json", arguments.json, "Print JSON instead of text");
  run.add_option("--junit", arguments.junit, "Also write a JUnit report")->type_name("FILE");
  add_recording(run, arguments);
  run.add_flag("--trace", arguments.trace, "Include the last 2048 events of each run");
  run.add_flag("--verbose", arguments.verbose,
               "Print each scenario in full; with several, only failures are by default");
  run.footer(
      "Exit status: 0 as expected, 1 an expectation failed or a fault never fired, 2 bad input.\n\n"
      "Examples:\n"
      "  verbsim run scenarios/\n"
      "  verbsim run --device rxe0 --junit report.xml scenarios/memlock.toml");
}

/// The parser does not know of the command, which is what it leaves over.
class WithCommand final : public CLI::Formatter {
  std::string make_usage(const CLI::App* /*app*/, std::string name) const override {
    return fmt::format("Usage: {} [OPTIONS] -- COMMAND [ARGUMENT...]\n", name);
  }
};

void add_exec_options(CLI::App& exec, exec::Arguments& arguments) {
  // All from the first word that is no option of ours is the command, left exactly as it is.
  exec.prefix_command();
  exec.formatter(std::make_shared<WithCommand>());
  add_device(exec, arguments.device);
  exec.add_option("--profile", arguments.profile,
                  "The adapter model to simulate, or for a real device to emulate")
      ->type_name("NAME_OR_FILE");
  exec.add_option("--fault", arguments.faults, "A fault to inject; may be repeated")
      ->type_name("KIND[:key=value,...]")
      ->allow_extra_args(false);
  exec.add_option("--scenario", arguments.scenario,
                  "Take the profile and faults from a scenario file")
      ->type_name("FILE");
  exec.add_option("--fabric", arguments.fabric,
                  "Share a fabric with your other commands that give this name")
      ->type_name("NAME");
  exec.add_option("--time-scale", arguments.time_scale,
                  "Wait X times less for lost packets and dead peers")
      ->type_name("X");
  exec.add_option("--adapters", arguments.adapters, "Give each host this many adapters")
      ->type_name("N");
  exec.add_option("--hosts", arguments.hosts,
                  "Spread a launcher's ranks over this many hosts with names of their own")
      ->type_name("N");
  exec.add_option("--direct-verbs", arguments.direct_verbs,
                  "Offer or hide mlx5's rings and DC; by default offered unless a fault refuses "
                  "posts or polls")
      ->type_name("on|off");
  exec.add_flag("--check", arguments.check, "Report misuse of verbs that real devices let pass");
  exec.add_flag("--strict", arguments.strict, "As --check, and its warnings fail the run too");
  add_number(exec, "--seed", arguments.seed, "Decides chance faults");
  add_recording(exec, arguments);
}

std::string kinds_of_fault() {
  std::string text = "Kinds of fault:\n";
  for (const detail::KindRow& row : detail::kind_table) {
    if (detail::is_injectable(row.kind)) text += fmt::format("  {:<23}{}\n", row.name, row.help);
  }
  return text;
}

CLI::App& add_exec(CLI::App& app, exec::Arguments& arguments) {
  CLI::App& exec = *app.add_subcommand(
      "exec", "Run an unmodified program on the simulated adapter, or with faults on a real one");
  add_exec_options(exec, arguments);
  CLI::Option* udp =
      exec.add_option("--udp", arguments.udp,
                      "Speak RoCE v2 to other machines, from this IPv4 address or interface")
          ->type_name("ADDRESS");
  exec.add_option("--udp-allow", arguments.udp_allow,
                  "Exchange datagrams only with these addresses or subnets; may be repeated")
      ->type_name("LIST")
      ->allow_extra_args(false)
      ->needs(udp);
  exec.add_option("--min-traffic", arguments.min_traffic,
                  "Fail unless this many packets, or this size, crossed the adapter")
      ->type_name("N_OR_SIZE");
  exec.add_flag("--verbose", arguments.verbose, "List every reason, also the harmless ones");
  exec.footer(
      "The command follows the options, after --. VERBSIM_HOST=N puts a process on host N.\n"
      "Exit status: the command's. If that was 0: 125 if a fault never fired or there was too\n"
      "little traffic, or 1 if --check found misuse. 2 for bad input.\n\n" +
      kinds_of_fault() +
      "`verbsim faults` lists their keys.\n\nExamples:\n"
      "  verbsim exec -- ibv_devinfo\n"
      "  verbsim exec --time-scale 100 --fault retry-exceeded:process=1,after=500 -- mpirun -np 2 "
      "./app");
  return exec;
}

CLI::App& add_ctl(CLI::App& app, cli::CtlArguments& arguments) {
  using enum cli::CtlArguments::Operation;
  CLI::App& ctl =
      *app.add_subcommand("ctl", "Change or show the fabric of a command that is running");
  ctl.require_subcommand(1);
  ctl.add_option("--fabric", arguments.fabric, "As given to exec; inside a run it is not needed")
      ->type_name("NAME");
  const auto add = [&](const char* name, cli::CtlArguments::Operation operation, const char* help,
                       const std::string& example) {
    return ctl.add_subcommand(name, help)
        ->fallthrough()
        ->footer("Examples:\n  verbsim ctl " + example)
        ->callback([&arguments, operation] { arguments.operation = operation; });
  };
  add("inject", inject, "Put a rule in force, and print its id once every process sees it",
      "inject port-down:host=1,duration=2s")
      ->add_option("rule", arguments.rule, "As for exec --fault")
      ->required()
      ->type_name("KIND[:key=value,...]");
  add("clear", clear, "End one rule, or all that were injected", "clear 3")
      ->add_option("id", arguments.id, "As inject printed it")
      ->type_name("ID");
  add("status", status, "Show hosts, ports, processes, links, rules and traffic", "status --json")
      ->add_flag("--json", arguments.json, "Print JSON instead of text");
  ctl.footer(
      "Exit status: 0 done, 1 a process has not taken the change in 10 s, 2 bad input.\n\n"
      "Examples:\n"
      "  verbsim ctl --fabric lab inject partition:host=0,peer=1\n"
      "  verbsim ctl --fabric lab status");
  return ctl;
}

CLI::App& add_explore(CLI::App& app, exploring::Arguments& arguments) {
  CLI::App& explore = *app.add_subcommand(
      "explore", "Fail each of a program's calls in turn, and report crashes, hangs and misuse");
  add_exec_options(explore, arguments.exec);
  explore.add_option("--budget", arguments.budget, "Stop after this long, or this many runs")
      ->type_name("TIME_OR_N");
  explore.add_option("--shard", arguments.shard, "Do only part I of N")->type_name("I/N");
  explore
      .add_option("--jobs", arguments.jobs, "Runs at a time; by default enough to use each core")
      ->type_name("N");
  explore
      .add_option("--timeout", arguments.timeout,
                  "When a run has hung; by default 5 s more than five times the clean run")
      ->type_name("TIME");
  explore.add_flag("--ordering", arguments.ordering,
                   "Also try other orders of bytes and requests that the specification allows");
  explore.add_flag("--json", arguments.json, "Print JSON instead of text");
  explore.add_option("--junit", arguments.junit, "Also write a JUnit report")->type_name("FILE");
  explore.footer(
      "The command follows the options, after --. --pcap and --html show the first finding.\n"
      "Exit status: 0 nothing was found, 1 a crash, hang, misuse or reliance on order, 2 bad\n"
      "input, a clean run that failed, or a sweep that was too incomplete to judge by.\n\n"
      "Examples:\n"
      "  verbsim explore -- ./app\n"
      "  verbsim explore --budget 5min --shard 2/4 --junit shard.xml -- mpirun -np 2 ./app");
  return explore;
}

CLI::App& add_explain(CLI::App& app, cli::ExplainArguments& arguments) {
  CLI::App& explain = *app.add_subcommand(
      "explain", "Diagnose the RDMA failure in a log, and write a scenario that reproduces it");
  explain
      .add_option("logs", arguments.logs,
                  "Files or folders, compressed or not; by default standard input")
      ->type_name("FILE_OR_FOLDER");
  explain.add_flag("--json", arguments.json, "Print JSON instead of text");
  CLI::Option* scenario =
      explain
          .add_option("--scenario", arguments.scenario, "Write a scenario for the likeliest cause")
          ->type_name("OUT");
  explain.add_option("--cause", arguments.cause, "Write it for another of the listed causes")
      ->type_name("NAME_OR_NUMBER")
      ->needs(scenario);
  explain
      .add_option("--profile", arguments.profile,
                  "The scenario's adapter, if not the one that the log names")
      ->type_name("NAME_OR_FILE");
  explain.footer(
      "Exit status: 0 something was diagnosed, 1 nothing was, 2 bad input.\n\n"
      "Examples:\n"
      "  dmesg | verbsim explain\n"
      "  verbsim explain logs/ doctor.txt\n"
      "  verbsim explain job.log --scenario bug.toml && verbsim run bug.toml");
  return explain;
}

CLI::App& add_doctor(CLI::App& app) {
  return *app.add_subcommand("doctor", "Show this machine's RDMA state, and what is wrong with it")
              ->footer(
                  "It changes nothing, and needs no root.\n"
                  "Exit status: 0 nothing is wrong, 1 something is.\n\n"
                  "Examples:\n"
                  "  verbsim doctor\n"
                  "  verbsim doctor >doctor.txt; verbsim explain job.log doctor.txt");
}

struct ProfileArguments {
  std::string input = "-";
  std::optional<std::string> device;
};

/// Its subcommands run as they are parsed.
void add_profile(CLI::App& app, ProfileArguments& arguments) {
  CLI::App& profile = *app.add_subcommand("profile", "List, show and import adapter models");
  profile.require_subcommand(1);
  profile.add_subcommand("list", "List the built-in profiles")
      ->callback(cli::list_profiles)
      ->footer("Examples:\n  verbsim profile list");
  CLI::App& show = *profile.add_subcommand(
      "show", "Print a profile as a file, with what each parameter rests on");
  show.add_option("profile", arguments.input, "A built-in profile or a file")
      ->required()
      ->type_name("NAME_OR_FILE");
  show.footer("Examples:\n  verbsim profile show connectx-5 >mine.profile.toml");
  show.callback([&arguments] { cli::show_profile(arguments.input); });
  CLI::App& paste =
      *profile.add_subcommand("import", "Print a profile for the adapter in ibv_devinfo's output");
  paste
      .add_option("devinfo", arguments.input, "The output, best with -v; by default standard input")
      ->type_name("FILE");
  paste.add_option("--device", arguments.device, "Which one, if it lists several")
      ->type_name("NAME");
  paste.footer("Examples:\n  ibv_devinfo -v | verbsim profile import >theirs.profile.toml");
  paste.callback([&arguments] { cli::import_profile(arguments.input, arguments.device); });
  profile.footer(
      "Examples:\n"
      "  verbsim profile show connectx-5\n"
      "  verbsim profile import devinfo.txt >theirs.profile.toml\n"
      "  verbsim exec --profile theirs.profile.toml -- ibv_devinfo -v");
}

/// `before` is what the parser left over, and `after` what followed "--".
std::vector<std::string> command_of(std::vector<std::string> before, std::span<char*> after) {
  if (!before.empty() && before.front().starts_with('-')) throw CLI::ExtrasError{{before.front()}};
  before.insert(before.end(), after.begin() + (before.empty() && !after.empty() ? 1 : 0),
                after.end());
  if (before.empty()) throw CLI::RequiredError{"A command"};
  return before;
}

int dispatch(int argc, char** argv) {
  CLI::App app{"Reproduces RDMA failures, on a simulated adapter or a real one.", "verbsim"};
  app.require_subcommand(0, 1);
  app.set_version_flag("--version", "verbsim " VERBSIM_VERSION);
  app.footer(
      "`verbsim help SUBCOMMAND` describes each one.\n\n"
      "Examples:\n"
      "  verbsim run scenarios/\n"
      "  verbsim exec -- ibv_devinfo");
  cli::RunArguments arguments;
  add_run(app, arguments);
  exec::Arguments exec_arguments;
  const CLI::App& exec = add_exec(app, exec_arguments);
  exploring::Arguments explore_arguments{.program = argv[0]};
  const CLI::App& explore = add_explore(app, explore_arguments);
  cli::CtlArguments ctl_arguments;
  const CLI::App& ctl = add_ctl(app, ctl_arguments);
  cli::ExplainArguments explain_arguments;
  const CLI::App& explain = add_explain(app, explain_arguments);
  const CLI::App& doctor = add_doctor(app);
  ProfileArguments profile_arguments;
  add_profile(app, profile_arguments);
  cli::HelpArguments help_arguments;
  cli::add_help(app, help_arguments);
  const std::span words{argv, static_cast<std::size_t>(argc)};
  const bool has_command =
      argc > 1 && (words[1] == exec.get_name() || words[1] == explore.get_name());
  const auto own_end = has_command ? std::ranges::find(words, std::string_view{"--"}) : words.end();
  try {
    app.parse(static_cast<int>(own_end - words.begin()), argv);
    if (exec.parsed())
      exec_arguments.command = command_of(exec.remaining(), {own_end, words.end()});
    if (explore.parsed())
      explore_arguments.exec.command = command_of(explore.remaining(), {own_end, words.end()});
    if (app.get_subcommands().empty()) throw CLI::RequiredError{"A subcommand"};
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    io::complain(cli::complaint(app, error));
    return io::exit_bad_input;
  }
  if (ctl.parsed()) return cli::control_fabric(ctl_arguments);
  if (explain.parsed()) return cli::explain(explain_arguments);
  if (doctor.parsed()) return cli::examine_machine();
  if (explore.parsed()) return cli::explore(explore_arguments);
  if (exec.parsed()) return cli::execute(exec_arguments);
  return app.got_subcommand("run") ? cli::run(arguments) : io::exit_as_expected;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (program_invocation_short_name == exec::remote_shell_name)
      exec::become_remote_shell({argv, static_cast<std::size_t>(argc)});
    return dispatch(argc, argv);
  } catch (const std::exception& error) {
    io::complain(error.what());
    return io::exit_bad_input;
  }
}
