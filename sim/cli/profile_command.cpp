#include "cli/profile_command.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stdexcept>
#include <vector>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/profile/detail/admission.hpp>
#include <verbsim/scenario/detail/profile_file.hpp>

#include "io/messages.hpp"
#include "report/profile_writer.hpp"

namespace verbsim::cli {
namespace {

std::string features_of(const Profile& profile) {
  const auto has = [&](detail::Transport kind) { return detail::has_transport(profile, kind); };
  std::vector<const char*> features;
  for (const auto& [present, feature] :
       {std::pair<bool, const char*>{has(detail::Transport::rc), "RC"},
        {has(detail::Transport::uc), "UC"},
        {has(detail::Transport::ud), "UD"},
        {has(detail::Transport::xrc_send), "XRC"},
        {has(detail::Transport::dci), "DC"},
        {has(detail::Transport::srd), "SRD"},
        {profile.max_srq != 0, "SRQ"},
        {profile.atomics != IBV_ATOMIC_NONE, "atomics"},
        {detail::has_windows(profile), "windows"},
        {profile.max_groups != 0, "multicast"},
        {profile.odp != 0, "ODP"},
        {profile.timestamp_mask != 0, "timestamps"}}) {
    if (present) features.push_back(feature);
  }
  return fmt::to_string(fmt::join(features, ", "));
}

}  // namespace

void list_profiles() {
  for (const Profile& profile : detail::profile_table) {
    io::print(fmt::format("{:<16} {:<11} {:<7} {}{}\n", profile.name,
                          detail::network_names.at(static_cast<std::size_t>(profile.network)),
                          profile.device_name, features_of(profile),
                          profile.name == detail::default_profile.name ? " (the default)" : ""));
  }
}

void show_profile(const std::string& name_or_file) {
  io::print(detail::profile_text(detail::find_profile(name_or_file)));
}

void import_profile(const std::string& file, const std::optional<std::string>& device) {
  const std::string text = detail::read_file(file == "-" ? "/dev/stdin" : file, 16 * MiB);
  try {
    detail::DerivedProfile imported = detail::Importer::import(text, device);
    for (const std::string& note : imported.notes) io::complain(note);
    imported.notes.insert(
        imported.notes.begin(),
        fmt::format("From ibv_devinfo. What it did not show is assumed, from {}.", imported.base));
    io::print(detail::profile_text(imported));
  } catch (const std::invalid_argument& complaint) {
    throw std::invalid_argument(
        fmt::format("{}: {}", file == "-" ? "standard input" : file, complaint.what()));
  }
}

}  // namespace verbsim::cli
