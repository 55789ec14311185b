#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/profile/detail/import.hpp>
#include <verbsim/profile/lookup.hpp>
#include <verbsim/scenario/detail/toml_file.hpp>

namespace verbsim::detail {

// The profile format, which docs/profiles.md describes.

class ProfileReader {
 public:
  explicit ProfileReader(DerivedProfile& derived) : derived_(derived), profile_(derived.profile) {}

  void read(const toml::table& document, const std::string& default_name) {
    profile_.name = lasting(default_name);
    std::vector<Field> fields{
        {"format", [](const toml::node&) {}},
        scalar("base", [&](Text text) { start_from(profile_named(text)); }),
        scalar("name", [&](Text text) { profile_.name = parse_label(text); }),
        scalar("device_name", [&](Text text) { profile_.device_name = parse_device_name(text); }),
        scalar("firmware", [&](Text text) { profile_.firmware = parse_label(text); }),
        scalar("board", [&](Text text) { profile_.board = parse_label(text); }),
        scalar("network",
               [&](Text text) {
                 profile_.network = static_cast<Network>(choose("network", text, network_names));
               }),
        scalar("layout",
               [&](Text text) {
                 profile_.layout = static_cast<QueueLayout>(choose("layout", text, layout_names));
               }),
        {"partition_keys", [&](const toml::node& node) { read_partitions(node); }}};
    add_parameters(fields, Basis::assumed);
    for (std::size_t basis = 0; basis < basis_names.size(); ++basis) {
      fields.push_back({basis_names.at(basis), [this, basis](const toml::node& node) {
                          std::vector<Field> parameters;
                          add_parameters(parameters, static_cast<Basis>(basis));
                          read_table(node, fmt::format("[{}]", basis_names.at(basis)), parameters);
                        }});
    }
    read_table(document, "the profile", fields);
  }

 private:
  using Text = std::string_view;

  void start_from(const Profile& base) {
    const Text own = profile_.name;
    profile_ = base;
    profile_.name = own;
    derived_.base = base.name;
  }

  void read_partitions(const toml::node& node) {
    const auto keys = one_or_more(node);
    if (keys.size() > profile_.partition_keys.size()) {
      throw std::invalid_argument(
          fmt::format("there may be at most {}", profile_.partition_keys.size()));
    }
    profile_.partition_keys = {};
    std::ranges::transform(keys, profile_.partition_keys.begin(), [](const toml::node* key) {
      return static_cast<std::uint16_t>(parse_count(text_of(*key), 0, 0xffff));
    });
  }

  void add_parameters(std::vector<Field>& fields, Basis basis) {
    each_parameter(profile_, [&](const ParameterKey& key, auto& parameter) {
      fields.push_back(scalar(key.name, [this, key, basis, &parameter](Text text) {
        if (!seen_.insert(key.name).second) throw std::invalid_argument("it is given twice");
        parse_parameter(key, text, parameter.value);
        parameter.basis = basis;
      }));
    });
  }

  DerivedProfile& derived_;
  Profile& profile_;
  std::set<Text> seen_;
};

/// Throws BadFile.
inline DerivedProfile parse_profile(std::string_view text, const std::string& file) {
  DerivedProfile derived;
  std::string name = printable(std::filesystem::path{file}.stem().stem().string());
  // The cut may fall inside a character.
  while (name.size() > longest_label || printable(name) != name) name.pop_back();
  read_toml(text, file,
            [&](const toml::table& document) { ProfileReader{derived}.read(document, name); });
  return derived;
}

/// A built-in profile, or else a file, which may be named relative to `folder`.
/// Throws std::invalid_argument or BadFile.
inline DerivedProfile find_profile(std::string_view name,
                                   const std::filesystem::path& folder = {}) {
  const bool built_in = std::ranges::any_of(
      profile_table, [&](const Profile& known) { return folded(known.name) == folded(name); });
  const std::filesystem::path file = folder / name;
  std::error_code absent;
  if (built_in ||
      (name.find_first_of("/.") == std::string_view::npos && !is_regular_file(file, absent))) {
    const Profile& known = profile_named(name);
    return {known, known.name};
  }
  return parse_profile(read_file(file, most_file_bytes), file);
}

}  // namespace verbsim::detail
