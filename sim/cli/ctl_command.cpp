#include "cli/ctl_command.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>
#include <stdexcept>
#include <string>

#include "ctl/status_text.hpp"
#include "exec/shared_folder.hpp"
#include "exec/variables.hpp"
#include "io/messages.hpp"
#include "io/option.hpp"

namespace verbsim::cli {
namespace {

struct FoundRun {
  live::Mapping settings;
  detail::File fabric;
};

/// Inside a run that is on the fabric, that run's settings count, and else the first command's.
FoundRun find_run(const std::optional<std::string>& name) {
  namespace fs = std::filesystem;
  fs::path run = exec::variable(exec::run_variable);
  if (!name && run.empty())
    throw std::invalid_argument("outside a run of verbsim exec, ctl needs --fabric NAME");
  fs::path fabric = run / exec::fabric_name;
  io::read_option("--fabric", name, [&](const std::string& text) {
    const fs::path named = exec::SharedFolder::find(exec::folder_of_fabric(text));
    std::error_code in_no_run;
    if (named.empty() || !fs::exists(named / exec::settings_name))
      throw std::invalid_argument("none of your commands is running on that fabric");
    if (run.empty() || !fs::equivalent(fabric, named, in_no_run)) run = fabric = named;
  });
  const detail::File settings{open((run / exec::settings_name).c_str(), O_RDONLY | O_CLOEXEC)};
  if (!settings && errno == EACCES)
    throw std::runtime_error("only the user who started a run may control it");
  if (!settings) throw std::runtime_error("the run has ended");
  if (live::size_of(settings) != sizeof(exec::RunSettings))
    throw std::runtime_error("another version of verbsim started that run");
  return {{settings, 0, sizeof(exec::RunSettings), PROT_READ},
          {open(fabric.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "cannot open the fabric"}};
}

}  // namespace

int control_fabric(const CtlArguments& arguments) {
  using enum CtlArguments::Operation;
  FoundRun run = find_run(arguments.fabric);
  control::Control fabric{std::move(run.fabric), *run.settings.as<const exec::RunSettings>()};
  if (arguments.operation == inject) {
    io::read_option("inject", arguments.rule, [&](const std::string& rule) {
      io::print(fmt::format("{}\n", fabric.inject(rule)));
    });
  } else if (arguments.operation == clear) {
    if (!arguments.id) fabric.clear(std::nullopt);
    io::read_option("clear", arguments.id, [&](const std::string& id) {
      fabric.clear(static_cast<control::Cause>(detail::parse_count(id, 1, live::last_rule_id)));
    });
  } else {
    const control::Json state = control::status_of(fabric);
    io::print(arguments.json ? control::json_text(state) : control::status_text(state));
  }
  for (const std::string& process : fabric.laggards)
    io::complain(process + " has not taken the change in 10 s, and takes it when it can");
  return fabric.laggards.empty() ? io::exit_as_expected : io::exit_mismatch;
}

}  // namespace verbsim::cli
