// From the options of `verbsim exec` to what its processes are told.
#pragma once

#include <verbsim/inject/rules/rule_flag.hpp>
#include <verbsim/profile.hpp>
#include <verbsim/verbs/device.hpp>
#include "scenario/scenario_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>
#include "exec/arguments.hpp"
#include "exec/identity.hpp"
#include "exec/rule_limits.hpp"
#include "exec/run_settings.hpp"
#include "exec/shared_folder.hpp"
#include "io/messages.hpp"
#include "io/option.hpp"
#include "udp/endpoint.hpp"

namespace verbsim::exec {

class Plan {
 public:
  /// Throws std::exception, naming the option at fault.
  explicit Plan(const Arguments& arguments)
      : device_(arguments.device == "sim" ? "" : arguments.device) {
    own_host();
    if (arguments.device.empty()) throw std::invalid_argument("--device: the name is empty");
    if (simulated()) {
      profile_ = detail::default_profile;
    } else {
      find_device();
    }
    io::read_option("--hosts", arguments.hosts, [&](const std::string& text) {
      need_simulator();
      separate_hosts_ = static_cast<int>(detail::parse_count(text, 1, detail::most_hosts));
    });
    io::read_option("--udp", arguments.udp, [&](const std::string& text) {
      need_simulator();
      udp_.emplace(text);
      profile_ = profile_named("connectx-6-roce");
    });
    for (const std::string& list : arguments.udp_allow) {
      io::read_option("--udp-allow", list,
                      [&](const std::string& text) { udp_.value().allow(text); });
    }
    if (arguments.scenario) read_scenario(*arguments.scenario);
    io::read_option("--profile", arguments.profile, [&](const std::string& name) {
      profile_ = !simulated() && detail::folded(name) == "native"
                     ? std::nullopt
                     : std::optional{detail::find_profile(name).profile};
    });
    for (const std::string& flag : arguments.faults) {
      io::read_option("--fault", flag,
                      [&](const std::string& text) { add(detail::parse_rule(text)); });
    }
    io::read_option("--time-scale", arguments.time_scale, [&](const std::string& text) {
      need_simulator();
      time_scale_ = detail::parse_time_scale(text);
    });
    io::read_option("--fabric", arguments.fabric, [&](const std::string& name) {
      need_simulator();
      folder_of_fabric(name);
    });
    io::read_option("--adapters", arguments.adapters, [&](const std::string& text) {
      need_simulator();
      adapters_ = static_cast<int>(detail::parse_count(text, 0, detail::sim::most_ports));
      detail::check_adapter_count(*profile_, adapters_);
    });
    io::read_option("--min-traffic", arguments.min_traffic, [&](const std::string& text) {
      min_traffic_ = detail::parse_traffic(text);
      if (min_traffic_.in_bytes) need_simulator();
    });
    io::read_option("--direct-verbs", arguments.direct_verbs, [&](const std::string& text) {
      need_simulator();
      const std::string word = detail::folded(text);
      if (word != "on" && word != "off") detail::reject(text, "on or off");
      direct_verbs_ = word == "on";
      if (*direct_verbs_ && !detail::has_mlx5_driver(*profile_))
        throw std::invalid_argument(fmt::format("{} is not an mlx5 adapter", profile_->name));
    });
    io::read_option("--udp", arguments.udp, [&](const std::string&) { fit_to_udp(); });
    checks_ = arguments.check || arguments.strict;
    strict_ = arguments.strict;
    seed_ = arguments.seed.value_or(seed_);
    // Commands that a launcher starts with one address are on one machine's fabric.
    fabric_ = udp_ && !arguments.fabric ? udp_->unique_name() : arguments.fabric;
    // A client and a server that forget --fabric would else each take its own QP for the other's.
    first_qp_block_ =
        std::hash<std::string>{}(fmt::to_string(fmt::join(arguments.command, " "))) % 4096;
  }

  [[nodiscard]] const std::vector<detail::RuleSpec>& rules() const { return rules_; }

  [[nodiscard]] const std::optional<std::string>& fabric() const { return fabric_; }
  [[nodiscard]] const std::optional<udp::Endpoint>& udp() const { return udp_; }
  [[nodiscard]] detail::Traffic min_traffic() const { return min_traffic_; }

  void write(RunSettings& settings) const {
    settings.device.assign(device_);
    settings.has_profile = profile_.has_value();
    settings.profile.assign(profile_.value_or(detail::default_profile));
    for (std::size_t host = 0; host < settings.mtus.size(); ++host) {
      if (mtus_.size() == 1 || host < mtus_.size())
        settings.mtus.at(host) = static_cast<std::uint16_t>(mtus_[host % mtus_.size()]);
    }
    settings.adapters = adapters_;
    std::ranges::copy(ports_, settings.ports.begin());
    settings.port_count = std::ssize(ports_);
    settings.has_router = has_router_;
    settings.separate_hosts = separate_hosts_;
    settings.direct_verbs = simulated() && detail::has_mlx5_driver(*profile_) &&
                            direct_verbs_.value_or(std::ranges::none_of(rules_, needs_verbs_calls));
    settings.counts_bytes = min_traffic_.in_bytes;
    settings.checks = checks_;
    settings.strict = strict_;
    settings.inherited_memlock = detail::memlock_limit();
    settings.time_scale = time_scale_;
    settings.seed = seed_;
    settings.shares_fabric = fabric_.has_value();
    if (udp_) settings.udp = udp_->port;
    settings.first_qp_block = first_qp_block_;
    for (const detail::RuleSpec& rule : rules_)
      settings.rules.at(settings.rule_count++).assign(detail::rule_text(rule));
  }

  [[nodiscard]] bool simulated() const { return device_.empty(); }

  /// Throws std::invalid_argument.
  void add(const detail::RuleSpec& rule) {
    check_rule_for_a_command(rule, hosts_for(separate_hosts_, udp_.has_value()));
    if (detail::needs_simulator(rule)) need_simulator();
    if (rules_.size() == most_rules)
      throw std::invalid_argument(fmt::format("there may be at most {} faults", most_rules));
    rules_.push_back(rule);
  }

 private:
  /// A program that writes its own rings makes no call that such a rule could refuse.
  static bool needs_verbs_calls(const detail::RuleSpec& rule) {
    const std::string call = rule.call.value_or("");
    return rule.kind == Kind::queue_full ||
           (rule.kind == Kind::call_error &&
            (call.starts_with("ibv_post_") || call == "ibv_poll_cq" ||
             call == "ibv_req_notify_cq"));
  }

  void need_simulator() const {
    if (!simulated()) {
      throw std::invalid_argument(
          fmt::format("that is for the simulator, and {} is a real device", device_));
    }
  }

  void fit_to_udp() {
    if (profile_->network != Network::roce) {
      throw std::invalid_argument(
          fmt::format("{} is not a RoCE adapter; try --profile connectx-6-roce", profile_->name));
    }
    if (separate_hosts_ != 0 || own_host() != 0 || !ports_.empty() || adapters_ != 1 ||
        profile_->port_count != 1) {
      throw std::invalid_argument(
          "an address is one host with one port, so it does not go with --hosts, --adapters, "
          "VERBSIM_HOST or [[port]]");
    }
    const std::uint32_t mtu =
        std::min(mtus_.empty() ? profile_->active_mtu.value : mtus_.front(), udp_->mtu());
    mtus_ = {mtu};
  }

  void find_device() {
    if (!variable(run_variable).empty()) {
      throw std::invalid_argument(
          "--device: inside another verbsim exec, only the simulator can be used");
    }
    const Device device{{.name = device_}};
    // Soft-RoCE stands in for hardware, and its own statuses are seen nowhere in the field.
    const Profile* actual = device.backend().profile(device.native());
    if (actual != nullptr && actual->layout == QueueLayout::rxe) profile_ = detail::default_profile;
  }

  void read_scenario(const std::string& file) {
    const detail::Scenario scenario =
        detail::load_scenario(file, detail::ScenarioUse::around_a_command);
    io::read_option("--scenario", file, [&](const std::string&) {
      if (!scenario.simulator_only.empty()) need_simulator();
      for (const detail::RuleSpec& rule : scenario.faults) add(rule);
    });
    if (scenario.may_lose_its_cause) {
      io::complain(fmt::format(
          "warning: {}: its workload or steps are left out, so its failure may not happen", file));
    }
    if (!udp_ || !scenario.profile_as_given.empty()) profile_ = scenario.profile;
    mtus_ = scenario.mtus;
    adapters_ = scenario.adapters;
    ports_ = scenario.ports;
    has_router_ = scenario.has_router;
    seed_ = scenario.seed.value_or(seed_);
  }

  std::string device_;  // Empty for the simulator.
  std::optional<Profile> profile_;
  std::vector<std::uint32_t> mtus_;
  std::vector<detail::RuleSpec> rules_;
  std::vector<detail::model::PortSetup> ports_;
  bool has_router_ = false;
  int adapters_ = 1;
  int separate_hosts_ = 0;
  detail::Traffic min_traffic_;
  std::optional<bool> direct_verbs_;
  bool checks_ = false;
  bool strict_ = false;
  std::optional<std::string> fabric_;
  std::optional<udp::Endpoint> udp_;
  std::uint32_t first_qp_block_ = 0;
  double time_scale_ = 1;
  std::uint64_t seed_ = 1;
};

}  // namespace verbsim::exec
