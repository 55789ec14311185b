#include "cli/explain_command.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include "log/log_reader.hpp"
#include "report/explain_report.hpp"
#include "reproduction/writer.hpp"

#include "io/messages.hpp"
#include "io/output_file.hpp"

namespace verbsim::cli {
namespace {

namespace fs = std::filesystem;

detail::log::Findings read_log(const std::string& path) {
  const detail::File file{path == "-" ? dup(0) : open(path.c_str(), O_RDONLY), path};
  detail::log::LogReader reader;
  std::vector<char> piece(128 * KiB);
  while (const ssize_t length = read(file.fd(), piece.data(), piece.size())) {
    if (length < 0) detail::throw_errno(path);
    reader.feed({piece.data(), static_cast<std::size_t>(length)});
  }
  return std::move(reader).finish();
}

/// Before the log is read, which may take a while and may not be possible twice.
void check_destination(const ExplainArguments& arguments) {
  const fs::path path = *arguments.scenario;
  io::check_overwriting(
      "--scenario", path,
      {arguments.log == "-" ? "/dev/stdin" : arguments.log, arguments.profile.value_or("")});
  if (path.empty() || fs::is_directory(path))
    throw std::runtime_error("--scenario needs the name of a file");
  if (access((fs::exists(path) ? path : fs::absolute(path).parent_path() / ".").c_str(), W_OK) != 0)
    detail::throw_errno("cannot write " + path.string());
}

/// A scenario finds a profile file from its own folder, so the two can be moved together.
detail::log::NamedProfile given_profile(const ExplainArguments& arguments) {
  const std::string& given = *arguments.profile;
  const Profile profile = detail::find_profile(given).profile;
  if (std::ranges::count(detail::profile_table, profile) != 0)
    return {profile, std::string{profile.name}, "As given."};
  const fs::path folder = fs::absolute(arguments.scenario.value_or(".")).parent_path();
  return {profile, (fs::path{"."} / fs::relative(given, folder)).string(), "As given."};
}

detail::log::NamedProfile logged_profile(const detail::log::Findings& log) {
  const auto logged = detail::log::adapter_in(log);
  const Profile& profile = logged ? profile_named(*logged) : detail::default_profile;
  return {profile, std::string{profile.name},
          logged ? "The nearest to what the log shows." : "The default; the log names no adapter."};
}

}  // namespace

int explain(const ExplainArguments& arguments) {
  if (arguments.scenario) check_destination(arguments);
  const auto given = arguments.profile ? std::optional{given_profile(arguments)} : std::nullopt;
  const detail::log::Findings log = read_log(arguments.log);
  const detail::log::Analysis analysis = detail::log::explain(log);
  io::print(arguments.json ? analysis_json(analysis, log) : analysis_text(analysis));
  if (analysis.diagnoses.empty()) {
    io::complain(fmt::format("no RDMA error {}was found in {}",
                             analysis.unexplained.empty() ? "" : "of a known kind ",
                             log.lines == 1 ? "1 line" : fmt::format("{} lines", log.lines)));
    return io::exit_mismatch;
  }
  if (!arguments.scenario) return io::exit_as_expected;
  const std::string text = scenario_text(analysis, log, given ? *given : logged_profile(log));
  if (!(std::ofstream{*arguments.scenario} << text << std::flush))
    detail::throw_errno("cannot write " + *arguments.scenario);
  io::complain(fmt::format("wrote {}, for verbsim run", *arguments.scenario));
  return io::exit_as_expected;
}

}  // namespace verbsim::cli
