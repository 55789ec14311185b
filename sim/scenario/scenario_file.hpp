#pragma once

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/fabric/detail/limits.hpp>
#include <verbsim/inject/rules/rule_checks.hpp>
#include <verbsim/inject/rules/rule_keys.hpp>
#include <verbsim/scenario/detail/profile_file.hpp>
#include <verbsim/scenario/detail/table_reader.hpp>
#include "scenario/expectations.hpp"
#include "scenario/limits.hpp"
#include "scenario/port_tables.hpp"
#include "scenario/scenario.hpp"
#include "scenario/topology_table.hpp"
#include "scenario/traffic_amount.hpp"
#include "steps/step_reader.hpp"

// The scenario format, which docs/scenarios.md describes.
namespace verbsim::detail {

/// Around a command, only the fabric and the faults apply.
enum class ScenarioUse : std::uint8_t { with_its_workload, around_a_command };

class ScenarioReader {
 public:
  explicit ScenarioReader(Scenario& scenario) : scenario_(scenario), workload_(scenario.workload) {}

  void read(const toml::table& document, ScenarioUse use) {
    read_table(document, "the file",
               {{"format", [](const toml::node&) {}},
                scalar("title",
                       [&](Text text) {
                         if (!trimmed(text).empty()) scenario_.title = text;
                       }),
                scalar("simulator_only",
                       [&](Text text) { scenario_.simulator_only = parse_reason(text); }),
                scalar("seed", [&](Text text) { scenario_.seed = parse_count(text); }),
                {"fabric", [&](const toml::node& node) { read_fabric(node); }},
                {"topology",
                 [&](const toml::node& node) {
                   if (use == ScenarioUse::around_a_command) throw topology_needs_virtual_time();
                   read_topology(node, scenario_);
                 }},
                {"port", [&](const toml::node& node) { read_ports(node, scenario_); }},
                {"workload", [&](const toml::node& node) { read_workload(node); }},
                {"command", [&](const toml::node& node) { read_command(node); }},
                {"fault",
                 [&](const toml::node& node) {
                   for (const toml::node* fault : one_or_more(node)) read_fault(*fault);
                   scenario_.faults_at_start = scenario_.faults.size();
                 }},
                {"step", [&](const toml::node& node) { read_steps(node); }},
                {"expect", [&](const toml::node& node) { read_runs(node); }}});
    if (use == ScenarioUse::around_a_command) {
      scenario_.may_lose_its_cause =
          scenario_.faults.size() > scenario_.faults_at_start ||
          (scenario_.faults.empty() && activity_ && activity_ != RunKind::command);
      scenario_.faults.resize(scenario_.faults_at_start);
      return;
    }
    if (activity_ && activity_ != RunKind::without_recovery) {
      if (scenario_.runs.empty()) scenario_.runs.push_back({*activity_, {}});
      expect_success_by_default();
      return;
    }
    if (scenario_.runs.empty()) {
      throw BadLine{
          {}, "there is nothing to run: add [expect.without_recovery] or [expect.with_recovery]"};
    }
    try {
      check_limits(scenario_);
    } catch (const std::invalid_argument& complaint) {
      throw BadLine{workload_line_, complaint.what()};
    }
  }

 private:
  using Text = std::string_view;

  static std::invalid_argument topology_needs_virtual_time() {
    return std::invalid_argument(
        "switches are simulated only in virtual time, so a command takes no [topology]; the "
        "rules slow-link and pause work without one");
  }

  void read_fabric(const toml::node& node) {
    read_table(
        node, "[fabric]",
        {scalar("hosts",
                [&](Text text) {
                  workload_.ranks = static_cast<std::uint32_t>(parse_count(text, 1, most_hosts));
                  scenario_.hosts = static_cast<int>(workload_.ranks);
                }),
         scalar("ranks",
                [&](Text text) {
                  workload_.ranks = static_cast<std::uint32_t>(parse_count(text, 2, most_ranks));
                }),
         scalar(
             "profile",
             [&](Text text) {
               scenario_.profile =
                   find_profile(text, std::filesystem::path{scenario_.file}.parent_path()).profile;
               scenario_.profile_as_given = text;
             }),
         scalar("max_message",
                [&](Text text) {
                  const auto bytes =
                      static_cast<std::uint32_t>(parse_size(text, most_message_bytes));
                  if (bytes < 256) reject(text, "at least 256 bytes");
                  scenario_.profile.max_message = {bytes};
                }),
         scalar("ports",
                [&](Text text) {
                  scenario_.profile.port_count = {
                      static_cast<std::uint32_t>(parse_count(text, 1, sim::most_ports))};
                }),
         scalar("adapters",
                [&](Text text) {
                  scenario_.adapters = static_cast<int>(parse_count(text, 0, sim::most_ports));
                  check_adapter_count(scenario_.profile, scenario_.adapters);
                  if (scenario_.adapters != 1)
                    keep_to_the_simulator(scenario_, "it sets the number of adapters");
                }),
         scalar("router", [&](Text text) { scenario_.has_router = parse_flag(text); }),
         scalar("gid_index", [&](Text text) { scenario_.gid_index = parse_u8(text); }),
         {"mtu", [&](const toml::node& mtus) { read_mtus(mtus); }}});
    // One host is enough, as long as it has someone to talk to.
    workload_.ranks = std::max(workload_.ranks, 2U);
  }

  void read_mtus(const toml::node& node) {
    for (const toml::node* element : one_or_more(node))
      scenario_.mtus.push_back(parse_mtu(text_of(*element)));
    if (scenario_.mtus.size() != 1 && std::ssize(scenario_.mtus) != scenario_.hosts) {
      throw std::invalid_argument(
          fmt::format("give one MTU, or one for each of the {} hosts", scenario_.hosts));
    }
  }

  static std::uint64_t parse_pool(Text text) {
    constexpr auto names = std::to_array<Text>({"min", "normal", "large"});
    // Those that PSM_MEMORY chooses among.
    constexpr std::array<std::uint64_t, 3> sizes{65536, transport::detail::normal_pool, 16777216};
    return split_quantity(text) ? parse_size(text) : sizes.at(choose("pool size", text, names));
  }

  void read_workload(const toml::node& node) {
    transport::EndpointOptions& endpoint = workload_.endpoint;
    const auto count = []<class T>(Text name, T& field, std::uint64_t least, std::uint64_t most) {
      return scalar(name, [&field, least, most](Text text) {
        field = static_cast<T>(parse_count(text, least, most));
      });
    };
    const auto size = []<class T>(Text name, T& field) {
      return scalar(name, [&field](Text text) {
        field = static_cast<T>(parse_size(text, most_message_bytes));
      });
    };
    choose_activity(RunKind::without_recovery);
    workload_line_ = node.source();
    read_table(
        node, "[workload]",
        {scalar("pattern",
                [&](Text text) {
                  workload_.pattern = static_cast<Pattern>(choose("pattern", text, pattern_names));
                }),
         scalar("qp_type",
                [&](Text text) {
                  endpoint.qp_type = parse_qp_type(text);
                  note_qp_type(scenario_, endpoint.qp_type);
                }),
         count("messages", workload_.messages, 1, most_messages), size("size", workload_.size),
         scalar("receive_size",
                [&](Text text) {
                  endpoint.receive_size = parse_size(text, most_message_bytes);
                  if (endpoint.receive_size == 0) reject(text, "at least one byte");
                }),
         scalar("srq", [&](Text text) { endpoint.shared_receive_queue = parse_flag(text); }),
         scalar("checksum", [&](Text text) { endpoint.checksum = parse_flag(text); }),
         count("cq_entries", endpoint.cq_entries, 1, most_entries),
         count("depth", endpoint.depth, 1, 1U << 20U), count("sges", endpoint.sges, 1, 1U << 20U),
         size("inline", endpoint.inline_bytes),
         scalar("descriptors", [&](Text text) { endpoint.descriptors = parse_pool(text); }),
         count("ack_timeout", endpoint.retries.timeout, 0, 31),
         count("retry_count", endpoint.retries.count, 0, 7),
         scalar("give_up_after",
                [&](Text text) { endpoint.backoff.give_up_after = parse_up_to_a_day(text); }),
         scalar("receiver_exits_after", [&](Text text) {
           workload_.receiver_exits_after = parse_count(text, 0, most_messages);
         })});
  }

  void choose_activity(RunKind kind) {
    if (std::exchange(activity_, kind))
      throw std::invalid_argument("a scenario has only one of [workload], [command] and steps");
  }

  void read_steps(const toml::node& node) {
    choose_activity(RunKind::steps);
    StepReader reader{scenario_};
    for (const toml::node* step : one_or_more(node)) reader.read(*step);
  }

  void read_command(const toml::node& node) {
    choose_activity(RunKind::command);
    if (scenario_.topology) throw topology_needs_virtual_time();
    Command& command = scenario_.command;
    const auto read_words = [&](const toml::node& words) {
      if (trimmed(text_of(*one_or_more(words).front())).empty()) reject({}, "a command");
      if (!words.is_array()) command.words = {"sh", "-c"};
      for (const toml::node* word : one_or_more(words)) command.words.push_back(text_of(*word));
    };
    read_table(
        node, "[command]",
        {{"run", read_words},
         scalar("timeout",
                [&](Text text) {
                  command.timeout = parse_duration(text);
                  if (command.timeout == Duration{}) reject(text, "a time above 0");
                }),
         scalar("time_scale",
                [&](Text text) { command.time_scale = fmt::to_string(parse_time_scale(text)); }),
         scalar("separate_hosts",
                [&](Text text) {
                  command.separate_hosts = parse_flag(text);
                  if (command.separate_hosts)
                    keep_to_the_simulator(scenario_, "its hosts look separate");
                }),
         scalar("min_traffic",
                [&](Text text) {
                  if (parse_traffic(text).in_bytes)
                    keep_to_the_simulator(scenario_, "it counts bytes");
                  command.min_traffic = text;
                }),
         scalar("check", [&](Text text) { command.check = parse_flag(text); })});
    if (command.words.empty()) throw BadLine{node.source(), "[command] needs run"};
  }

  void expect_success_by_default() {
    std::vector<Expectation>& expected = scenario_.runs.front().expectations;
    if (activity_ == RunKind::command &&
        std::ranges::count(expected, "exit", &Expectation::key) == 0)
      expected.push_back({"exit", "0"});
  }

  void read_fault(const toml::node& node) {
    RuleSpec rule;
    bool has_kind = false;
    std::vector<Field> fields{scalar("kind", [&](Text text) {
      rule.kind = parse_kind(text);
      has_kind = true;
      check_rule(rule);
    })};
    for (const RuleKey& key : rule_keys) {
      fields.push_back(scalar(key.name, [&](Text text) {
        if (!has_kind) return;
        key.read(rule, text);
        check_rule(rule);
        check_rules_host(rule, scenario_);
      }));
    }
    read_table(node, "[[fault]]", fields);
    if (!has_kind) throw BadLine{node.source(), "a [[fault]] needs a kind"};
    check_whole_rule(rule);
    scenario_.faults.push_back(rule);
  }

  void read_runs(const toml::node& node) {
    if (activity_ && activity_ != RunKind::without_recovery) {
      read_run(node, *activity_, "[expect]");
      return;
    }
    read_table(node, "[expect]",
               {{"without_recovery",
                 [&](const toml::node& run) {
                   read_run(run, RunKind::without_recovery, "[expect.without_recovery]");
                 }},
                {"with_recovery", [&](const toml::node& run) {
                   read_run(run, RunKind::with_recovery, "[expect.with_recovery]");
                 }}});
  }

  /// A measure must be of a QP or a host that the scenario has.
  void check_subject(const Expectation& expected) {
    if (expected.key == "throughput") {
      const Text qp = ThroughputBound{expected.value}.subject;
      const auto posts_to_it = [qp](const Step& step) {
        return step.action.verb == Verb::post && step.action.opcode && step.action.subject == qp;
      };
      if (!qp.empty() && std::ranges::none_of(scenario_.steps, posts_to_it))
        reject(qp, "a QP that a step posts a request to");
    } else if (expected.key == "counter") {
      if (const auto host = CounterBound{expected.value}.host;
          host && activity_ != RunKind::command)
        check_rules_host({.host = Host{*host}}, scenario_);
    } else {
      return;
    }
    keep_to_the_simulator(scenario_, "it expects a throughput or a counter");
  }

  void read_run(const toml::node& node, RunKind kind, Text title) {
    PlannedRun run{kind, {}};
    std::vector<Field> fields;
    fields.reserve(expect_keys.size());
    for (const ExpectKey& key : expect_keys) {
      if (!applies(key, kind)) continue;
      fields.push_back({key.name, [&](const toml::node& value) {
                          for (const toml::node* one :
                               key.takes_list ? one_or_more(value) : std::vector{&value}) {
                            run.expectations.emplace_back(key.read(text_of(*one))).key = key.name;
                            check_subject(run.expectations.back());
                          }
                        }});
    }
    read_table(node, title, fields);
    if (run.expectations.empty())
      throw BadLine{node.source(), fmt::format("{} expects nothing", title)};
    scenario_.runs.push_back(std::move(run));
  }

  Scenario& scenario_;
  Workload& workload_;
  toml::source_region workload_line_{};
  /// `without_recovery` stands for any workload.
  std::optional<RunKind> activity_;
};

/// Throws BadFile.
inline Scenario parse_scenario(std::string_view text, const std::string& file,
                               ScenarioUse use = ScenarioUse::with_its_workload) {
  Scenario scenario;
  scenario.file = file;
  scenario.title = std::filesystem::path{file}.stem().string();
  read_toml(text, file,
            [&](const toml::table& document) { ScenarioReader{scenario}.read(document, use); });
  return scenario;
}

/// Throws BadFile.
inline Scenario load_scenario(const std::string& file,
                              ScenarioUse use = ScenarioUse::with_its_workload) {
  return parse_scenario(read_file(file, most_file_bytes), file, use);
}

}  // namespace verbsim::detail
