#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>
#include <verbsim/profile/built_in.hpp>
#include <verbsim/profile/detail/devinfo.hpp>
#include <verbsim/profile/detail/parameter_text.hpp>

namespace verbsim::detail {

// From ibv_devinfo's fields to a profile.

/// A profile, and the built-in one that fills its gaps.
struct DerivedProfile {
  Profile profile = default_profile;
  std::string_view base = default_profile.name;
  std::vector<std::string> notes{};
};

class Importer {
 public:
  /// With no name, the first device that is not known to be down. Throws std::invalid_argument.
  static DerivedProfile import(std::string_view text, const std::optional<std::string>& name) {
    const std::vector<DevinfoDevice> devices = DevinfoReader::read(text);
    Importer importer;
    importer.gather(devices, choose_device(devices, name));
    importer.choose_base();
    importer.read_texts();
    importer.read_numbers();
    importer.read_flags();
    return std::move(importer.result_);
  }

 private:
  static bool says(const DevinfoFields& fields, std::string_view label, std::string_view word) {
    const auto found = fields.find(label);
    return found != fields.end() && folded(found->second.value).find(word) != std::string::npos;
  }
  static bool is_active(const DevinfoFields& port) { return says(port, "state", "active"); }

  static const DevinfoDevice& choose_device(const std::vector<DevinfoDevice>& devices,
                                            const std::optional<std::string>& name) {
    std::vector<std::string_view> names(devices.size());
    std::ranges::transform(devices, names.begin(), &DevinfoDevice::name);
    if (name) return devices[choose("device", *name, names)];
    const auto up = std::ranges::find_if(devices, [](const DevinfoDevice& device) {
      return device.ports.empty() || std::ranges::any_of(device.ports, is_active);
    });
    return up != devices.end() ? *up : devices.front();
  }

  static DevinfoFields fields_of(const DevinfoDevice& device) {
    DevinfoFields fields = device.fields;
    const auto active = std::ranges::find_if(device.ports, is_active);
    if (!device.ports.empty())
      fields.merge(DevinfoFields{active != device.ports.end() ? *active : device.ports.front()});
    return fields;
  }

  /// People paste the short form and then the long one, so listings that agree are one device.
  void gather(const std::vector<DevinfoDevice>& devices, const DevinfoDevice& chosen) {
    fields_ = fields_of(chosen);
    std::set<std::string_view> others;
    for (const DevinfoDevice& device : devices) {
      DevinfoFields more = fields_of(device);
      const bool agrees = std::ranges::all_of(more, [&](const auto& field) {
        const DevinfoField* known = find(field.first);
        return known == nullptr || known->value == field.second.value;
      });
      if (agrees) fields_.merge(more);
      if (!agrees) others.insert(device.name());
    }
    if (!others.empty()) {
      note(fmt::format("This is {}. The text also lists {}; --device chooses another.",
                       chosen.name(), fmt::join(others, ", ")));
    }
    if (chosen.ports.size() > 1)
      note(fmt::format("Every port has the parameters of port {}.", value_of("port")));
    if (find("state") != nullptr && !is_active(fields_))
      note("The port was not active. Simulated ports are, and have the speed that it showed.");
  }

  [[nodiscard]] std::optional<Network> network() const {
    if (says(fields_, "transport", "iwarp")) return Network::iwarp;
    if (says(fields_, "link_layer", "ethernet")) return Network::roce;
    if (says(fields_, "link_layer", "infiniband") || folded(value_of("link_layer")) == "ib")
      return Network::infiniband;
    if (says(fields_, "link_layer", "unspecified") || says(fields_, "transport", "unspecified"))
      return Network::unspecified;
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::int64_t> id_of(std::string_view label) const {
    const DevinfoField* field = find(label);
    const auto number =
        field != nullptr && !field->may_be_cut ? number_in(label, *field) : std::nullopt;
    return number ? std::optional<std::int64_t>{*number & 0xffffffffU} : std::nullopt;
  }

  [[nodiscard]] bool has_driver_of(const Profile& known) const {
    return value_of("hca_id").starts_with(
        known.device_name.substr(0, known.device_name.size() - 1));
  }

  /// The same maker counts most, then the same driver, the same part, the same network and the
  /// closest part.
  void choose_base() {
    const auto vendor = id_of("vendor_id");
    const auto part = id_of("vendor_part_id");
    const auto distance = [&](const Profile& known, bool by_part) {
      const bool same_vendor = vendor == known.vendor_id.value;
      return std::tuple{!by_part && known.network != network(),
                        !same_vendor,
                        !has_driver_of(known),
                        !same_vendor || part != known.part_id.value,
                        network() && known.network != network(),
                        same_vendor && part ? std::abs(*part - known.part_id.value) : 0,
                        known.name != default_profile.name};
    };
    const auto nearest = [&](bool by_part) -> const Profile& {
      return *std::ranges::min_element(
          profile_table, {}, [&](const Profile& known) { return distance(known, by_part); });
    };
    const Profile& base = nearest(true);
    profile_ = base;
    result_.base = base.name;
    if (network() && network() != base.network) take_port_of(nearest(false));
    profile_.network = network().value_or(base.network);
    each_parameter(profile_, [](const ParameterKey& /*key*/, auto& parameter) {
      parameter.basis = Basis::assumed;
    });
    if (!network()) {
      note(fmt::format("The text has no link layer, so the network is assumed to be {}'s.",
                       base.name));
    }
    if (vendor && vendor != base.vendor_id.value) {
      profile_.has_mellanox_vendor_codes = {false};
      note(fmt::format("No built-in profile is of this maker. That it behaves like {} is a guess.",
                       base.name));
    } else if (!vendor && !has_driver_of(base)) {
      profile_.has_mellanox_vendor_codes = {false};
      profile_.vendor_id = profile_.part_id = {0};
      note(
          fmt::format("The text has no vendor_id, and no known driver gives such a name. That it "
                      "behaves like {} is a guess.",
                      base.name));
    }
  }

  void take_port_of(const Profile& other) {
    for (const auto parameter :
         {&Profile::gid_table_length, &Profile::pkey_table_length, &Profile::port_capabilities,
          &Profile::virtual_lanes, &Profile::subnet_timeout, &Profile::ethernet_lid}) {
      profile_.*parameter = other.*parameter;
    }
    profile_.has_roce_v1 = other.has_roce_v1;
    profile_.checks_pkey_index = other.checks_pkey_index;
  }

  void read_texts() {
    const auto read = [&](std::string_view label, std::string_view& text, auto parse) {
      const DevinfoField* field = find(label);
      if (field == nullptr || field->value.empty()) {
        if (!text.empty())
          note(fmt::format("The text has no {}, so {}'s is assumed.", label, result_.base));
        return;
      }
      try {
        text = parse(field->value);
      } catch (const std::invalid_argument& complaint) {
        throw bad_line(label, *field, complaint.what());
      }
    };
    profile_.board = {};
    read("hca_id", profile_.device_name, parse_device_name);
    read("fw_ver", profile_.firmware, parse_label);
    read("board_id", profile_.board, parse_label);
    profile_.name = profile_.device_name;
  }

  void read_numbers() {
    // On InfiniBand the LID is the fabric's to give.
    if (profile_.network == Network::infiniband) fields_.erase("port_lid");
    if (const DevinfoField* whole = find("device_cap_flags_ex");
        whole != nullptr && !whole->may_be_cut)
      fields_["device_cap_flags"] = *whole;
    each_parameter(profile_, [&]<class T>(const ParameterKey& key, Figure<T>& parameter) {
      const DevinfoField* field = find(key.label);
      const auto number = field != nullptr ? number_in(key.label, *field) : std::nullopt;
      if (!number) return;
      if (field->is_last && is_start_of(*number, static_cast<std::uint64_t>(parameter.value),
                                        field->value.starts_with("0x") ? 16 : 10)) {
        note(fmt::format("Line {} seems to be cut short, so {} is assumed.", field->line,
                         key.label));
        return;
      }
      if (field->may_be_cut && *number != static_cast<std::uint64_t>(parameter.value)) {
        note(fmt::format("The text ends within line {}. Check that {} is whole.", field->line,
                         key.label));
      }
      try {
        parse_parameter(key,
                        std::is_same_v<T, ibv_atomic_cap>
                            ? std::string{name_at(atomics_names, *number)}
                            : fmt::to_string(*number),
                        parameter.value);
        parameter.basis = Basis::reported;
      } catch (const std::invalid_argument& complaint) {
        note(fmt::format("On line {}, {}, so {} is assumed.", field->line, complaint.what(),
                         key.label));
      }
    });
  }

  /// Each word of `names` stands for the next bit.
  template <class T>
  void read_bits(std::string_view label, Figure<T>& parameter,
                 std::initializer_list<std::string_view> names) const {
    const DevinfoField* field = find(label);
    if (field == nullptr || field->may_be_cut || field->below.find("...") != std::string::npos)
      return;
    parameter = {0, Basis::reported};
    T bit = 1;
    for (const std::string_view word : names) {
      if (field->below.find(word) != std::string::npos) parameter.value |= bit;
      bit *= 2;
    }
  }

  void read_flags() {
    read_bits("general_odp_caps", profile_.odp, {"odpsupport", "odpsupportimplicit"});
    for (const auto& [label, parameter] : {std::pair{"rc_odp_caps", &profile_.odp_rc},
                                           {"uc_odp_caps", &profile_.odp_uc},
                                           {"ud_odp_caps", &profile_.odp_ud},
                                           {"xrc_odp_caps", &profile_.odp_xrc}}) {
      read_bits(label, *parameter,
                {"supportsend", "supportrecv", "supportwrite", "supportread", "supportatomic",
                 "supportsrq"});
    }
    read_bits("raw_packet_caps", profile_.raw_packet_capabilities,
              {"cvlan", "scatterfcs", "ipcsum", "delaydrop"});
    if (const DevinfoField* gids = find("gids");
        gids != nullptr && gids->below.find("rocev") != std::string::npos)
      profile_.has_roce_v1 = {gids->below.find("rocev1") != std::string::npos, Basis::reported};
  }

  static bool is_start_of(std::uint64_t start, std::uint64_t whole, unsigned radix) {
    // No decimal number starts with 0.
    if (whole <= start || (start == 0 && radix == 10)) return false;
    while (whole > start) whole /= radix;
    return whole == start;
  }

  /// Where a code follows in brackets, that is the parameter; but an MTU is wanted in bytes.
  static std::optional<std::uint64_t> number_in(std::string_view label, const DevinfoField& field) {
    std::string_view text = field.value;
    const bool coded = label.starts_with("active_") || label == "max_mtu" ||
                       label == "max_vl_num" || label == "atomic_cap";
    const std::size_t open = text.find('(');
    const std::size_t close = text.find(')');
    if (text.empty() || text.starts_with('-') ||
        (coded && (close == std::string_view::npos || close < open)))
      return std::nullopt;
    if (coded) text = text.substr(open + 1, close - open - 1);
    // People annotate the line that they mean.
    std::string digits = folded(text.substr(0, text.find(' ')));
    for (const std::string_view unit : {"khz", "kbps", "bytes"}) {
      if (digits.ends_with(unit)) digits.resize(digits.size() - unit.size());
    }
    try {
      const std::uint64_t number = parse_count(digits);
      return label.ends_with("_mtu") && number < 8 ? 128U << number : number;
    } catch (const std::invalid_argument&) {
      if (field.may_be_cut || text.ends_with("...")) return std::nullopt;
      throw bad_line(label, field, fmt::format("'{}' is not a number", field.value));
    }
  }

  static std::invalid_argument bad_line(std::string_view label, const DevinfoField& field,
                                        std::string_view cause) {
    return std::invalid_argument{fmt::format("line {}: {}: {}", field.line, label, cause)};
  }

  [[nodiscard]] const DevinfoField* find(std::string_view label) const {
    const auto found = fields_.find(label);
    return found != fields_.end() ? &found->second : nullptr;
  }
  [[nodiscard]] std::string_view value_of(std::string_view label) const {
    const DevinfoField* field = find(label);
    return field != nullptr ? std::string_view{field->value} : "";
  }
  void note(std::string text) { result_.notes.push_back(std::move(text)); }

  DevinfoFields fields_;
  DerivedProfile result_;
  Profile& profile_ = result_.profile;
};

}  // namespace verbsim::detail
