#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/inject/detail/call_names.hpp>
#include <verbsim/inject/rule.hpp>

// A rule's keys as text: which kinds take each, how it is read and how it is shown.
namespace verbsim::detail {

using KindSet = std::uint32_t;

constexpr KindSet kinds(std::initializer_list<Kind> members) {
  KindSet set = 0;
  for (const Kind kind : members) set |= 1U << static_cast<unsigned>(kind);
  return set;
}

inline constexpr KindSet wire_kinds = kinds(
    {Kind::drop, Kind::duplicate, Kind::reorder, Kind::delay, Kind::corrupt, Kind::partition});
/// These describe a state of the machine, so they hold for every operation unless told otherwise.
inline constexpr KindSet standing_kinds =
    kinds({Kind::unsupported_qp, Kind::memlock, Kind::descriptor_exhaustion});
/// These befall an adapter or its port, and last for a while.
inline constexpr KindSet incident_kinds =
    kinds({Kind::port_down, Kind::gid_change, Kind::device_fatal});
/// These count send requests.
inline constexpr KindSet request_kinds =
    incident_kinds | kinds({Kind::retry_exceeded, Kind::rnr_retry_exceeded, Kind::queue_full,
                            Kind::remote_access, Kind::local_protection, Kind::kill});
/// These need the injector between the program and its queues, even on the simulator.
inline constexpr KindSet data_path_kinds =
    incident_kinds |
    kinds({Kind::length_error, Kind::queue_full, Kind::remote_access, Kind::local_protection,
           Kind::cq_overrun, Kind::call_error, Kind::kill});
inline constexpr KindSet injectable_kinds = ~kinds({Kind::flushed});

constexpr bool contains(KindSet set, Kind kind) { return (set & kinds({kind})) != 0; }

inline constexpr auto direction_words =
    std::to_array<std::string_view>({"both", "inbound", "outbound"});
inline constexpr std::array cm_errors{CmError::addr_error, CmError::route_error,
                                      CmError::connect_error, CmError::unreachable,
                                      CmError::rejected};

constexpr std::string_view cm_error_name(CmError error) {
  return cm_event_names.at(static_cast<std::size_t>(error));
}

inline CmError parse_cm_error(std::string_view text) {
  std::array<std::string_view, cm_errors.size()> names;
  std::ranges::transform(cm_errors, names.begin(), cm_error_name);
  return cm_errors.at(choose("event", text, names, "RDMA_CM_EVENT_"));
}

inline constexpr auto opcode_words =
    std::to_array<std::string_view>({"send", "write", "read", "atomic", "response"});

struct RuleKey {
  using Text = std::string_view;

  std::string_view name;
  KindSet taken_by;
  void (*read)(RuleSpec&, Text);
  /// Empty if the key is not set.
  std::string (*show)(const RuleSpec&);
};

template <auto Field>
std::string show_plain(const RuleSpec& rule) {
  return rule.*Field ? fmt::format("{}", *(rule.*Field)) : "";
}

inline std::uint32_t parse_u32(std::string_view text, std::uint32_t most = 0xffffffff) {
  return static_cast<std::uint32_t>(parse_count(text, 0, most));
}

inline std::uint8_t parse_u8(std::string_view text, std::uint8_t least = 0) {
  return static_cast<std::uint8_t>(parse_count(text, least, 0xff));
}

// clang-format off
inline constexpr auto rule_keys = std::to_array<RuleKey>({
  {"host", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.host = static_cast<Host>(parse_u32(t, 0xffff)); },
   [](const RuleSpec& r) { return r.host ? fmt::to_string(index_of(*r.host)) : ""; }},
  {"process", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.process = trimmed(t); }, show_plain<&RuleSpec::process>},
  {"qp", wire_kinds | request_kinds | kinds({Kind::length_error, Kind::cq_overrun, Kind::invalid_transition}),
     [](RuleSpec& r, RuleKey::Text t) { r.qp = parse_u32(t, 0xffffff); }, show_plain<&RuleSpec::qp>},
  {"call", kinds({Kind::memlock, Kind::queue_full, Kind::resource_limit, Kind::call_error}),
   [](RuleSpec& r, RuleKey::Text t) { r.call = calls_of(r.kind)[choose("call", t, calls_of(r.kind))]; },
   show_plain<&RuleSpec::call>},
  {"opcode", wire_kinds | (request_kinds & ~kinds({Kind::rnr_retry_exceeded})),
   [](RuleSpec& r, RuleKey::Text t) {
     r.opcode = static_cast<Opcode>(choose("opcode", t, opcode_words));
   },
   [](const RuleSpec& r) {
     return std::string{r.opcode ? opcode_words.at(static_cast<std::size_t>(*r.opcode)) : ""};
   }},
  {"adapter", incident_kinds,
     [](RuleSpec& r, RuleKey::Text t) { r.adapter = parse_u8(t); }, show_plain<&RuleSpec::adapter>},
    {"port", kinds({Kind::port_down, Kind::gid_change}),
     [](RuleSpec& r, RuleKey::Text t) { r.port = parse_u8(t, 1); }, show_plain<&RuleSpec::port>},
    {"gid_index", kinds({Kind::retry_exceeded, Kind::gid_change}),
     [](RuleSpec& r, RuleKey::Text t) { r.gid_index = parse_u8(t); }, show_plain<&RuleSpec::gid_index>},
    {"state", kinds({Kind::invalid_transition}),
     [](RuleSpec& r, RuleKey::Text t) { r.state = parse_state(t); },
     [](const RuleSpec& r) { return std::string{r.state ? name(*r.state) : ""}; }},
    {"errno", kinds({Kind::invalid_transition, Kind::cm_failure, Kind::resource_limit, Kind::call_error}),
     [](RuleSpec& r, RuleKey::Text t) { r.error = parse_errno(t); },
     [](const RuleSpec& r) { return r.error ? errno_name(*r.error) : ""; }},
    {"event", kinds({Kind::cm_failure}),
     [](RuleSpec& r, RuleKey::Text t) { r.event = parse_cm_error(t); },
     [](const RuleSpec& r) { return std::string{r.event ? cm_error_name(*r.event) : ""}; }},
    {"reason", kinds({Kind::cm_failure}),
     [](RuleSpec& r, RuleKey::Text t) { r.reason = parse_u8(t, 1); }, show_plain<&RuleSpec::reason>},
    {"direction", kinds({Kind::partition}),
     [](RuleSpec& r, RuleKey::Text t) {
       r.direction = static_cast<Direction>(choose("direction", t, direction_words));
     },
     [](const RuleSpec& r) {
       return std::string{r.direction ? direction_words.at(static_cast<std::size_t>(*r.direction)) : ""};
     }},
    {"limit", kinds({Kind::memlock, Kind::length_error, Kind::descriptor_exhaustion, Kind::resource_limit}),
   [](RuleSpec& r, RuleKey::Text t) { r.limit = parse_size(t); },
   [](const RuleSpec& r) {
     const bool bytes = r.limit && (r.kind == Kind::memlock || r.kind == Kind::length_error);
     return bytes ? size_text(*r.limit) : show_plain<&RuleSpec::limit>(r);
   }},
  {"qp_type", kinds({Kind::unsupported_qp}),
   [](RuleSpec& r, RuleKey::Text t) { r.qp_type = parse_qp_type(t); },
   [](const RuleSpec& r) { return r.qp_type ? folded(name(*r.qp_type)) : ""; }},
  {"max_sge", kinds({Kind::unsupported_qp}),
   [](RuleSpec& r, RuleKey::Text t) { r.max_sge = parse_u32(t); }, show_plain<&RuleSpec::max_sge>},
  {"max_inline", kinds({Kind::unsupported_qp}),
   [](RuleSpec& r, RuleKey::Text t) { r.max_inline = static_cast<std::uint32_t>(parse_size(t, GiB)); },
   show_plain<&RuleSpec::max_inline>},
  {"pool", kinds({Kind::descriptor_exhaustion}),
   [](RuleSpec& r, RuleKey::Text t) { r.pool = t; }, show_plain<&RuleSpec::pool>},
  {"duration", incident_kinds | kinds({Kind::retry_exceeded, Kind::partition, Kind::delay, Kind::reorder,
                                         Kind::invalid_transition, Kind::cm_failure}),
   [](RuleSpec& r, RuleKey::Text t) { r.duration = parse_duration(t); },
   [](const RuleSpec& r) { return r.duration ? exact_duration_text(*r.duration) : ""; }},
  {"delivered", kinds({Kind::retry_exceeded}),
   [](RuleSpec& r, RuleKey::Text t) { r.delivered = parse_flag(t); },
   show_plain<&RuleSpec::delivered>},
  {"after", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.after = parse_count(t); },
   [](const RuleSpec& r) { return r.after != 0 ? fmt::to_string(r.after) : ""; }},
  {"every", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.every = parse_count(t, 1); }, show_plain<&RuleSpec::every>},
  {"count", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.count = parse_count(t, 1); }, show_plain<&RuleSpec::count>},
  {"probability", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.probability = parse_probability(t); },
   show_plain<&RuleSpec::probability>},
  {"seed", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.seed = parse_count(t); }, show_plain<&RuleSpec::seed>},
  {"from", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.from = parse_duration(t); },
   [](const RuleSpec& r) { return r.from != Duration{} ? exact_duration_text(r.from) : ""; }},
  {"until", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.until = parse_duration(t); },
   [](const RuleSpec& r) { return r.until != forever ? exact_duration_text(r.until) : ""; }},
  {"optional", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.optional = parse_flag(t); },
   [](const RuleSpec& r) { return std::string{r.optional ? "true" : ""}; }},
});
// clang-format on

/// As in "memlock:host=0,limit=64 KiB".
inline std::string rule_text(const RuleSpec& rule) {
  std::string text{name(rule.kind)};
  char separator = ':';
  for (const RuleKey& key : rule_keys) {
    const std::string value = key.show(rule);
    if (!value.empty())
      text += fmt::format("{}{}={}", std::exchange(separator, ','), key.name, value);
  }
  return text;
}

/// Throws std::invalid_argument for a rule that makes no sense on any device.
inline void check_rule(const RuleSpec& rule) {
  const auto require = [](bool holds, const std::string& complaint) {
    if (!holds) throw std::invalid_argument(complaint);
  };
  require(
      contains(injectable_kinds, rule.kind),
      fmt::format("{} is diagnosed but cannot be injected; it follows any fault that fails a QP",
                  name(rule.kind)));
  for (const RuleKey& key : rule_keys) {
    require(contains(key.taken_by, rule.kind) || key.show(rule).empty(),
            fmt::format("{} does not take '{}'", name(rule.kind), key.name));
  }
  require(!rule.process || (!rule.process->empty() && rule.process->find(',') == std::string::npos),
          "process must be a rank or a program's name");
  const double chance = rule.probability.value_or(0);
  require(chance >= 0 && chance <= 1, "probability must be from 0 to 1");
  require(rule.every != 0U && rule.count != 0U, "every and count must be at least 1");
  require(rule.from < rule.until, "'from' must be before 'until'");
  require(rule.duration.value_or(Duration{}) >= Duration{}, "duration must not be negative");
  require(rule.opcode != Opcode::response || is_wire_fault(rule.kind),
          "only wire faults apply to responses; for a lost ACK use delivered=true");
  require(!rule.call || std::ranges::count(calls_of(rule.kind), *rule.call) != 0,
          fmt::format("call must be one of {}", fmt::join(calls_of(rule.kind), ", ")));
  require(rule.port != 0, "ports are numbered from 1");

  require(rule.error.value_or(1) > 0, "errno must be positive");
  require(!rule.direction || rule.host, "a direction needs a host");
  require(
      !rule.reason || (rule.event.value_or(CmError::rejected) == CmError::rejected && !rule.error),
      "only REJECTED has a reason, and then no errno");
}

/// For a rule whose keys have all been read.
inline void check_whole_rule(const RuleSpec& rule) {
  check_rule(rule);
  if (rule.kind == Kind::call_error && !rule.call)
    throw std::invalid_argument("call-error needs a call");
}

}  // namespace verbsim::detail
