#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <verbsim/core/detail/parse.hpp>
#include <verbsim/core/names.hpp>
#include <verbsim/inject/detail/call_names.hpp>
#include <verbsim/inject/detail/kind_sets.hpp>
#include <verbsim/inject/rule.hpp>

// A rule's keys as text: which kinds take each, how it is read and how it is shown.
namespace verbsim::detail {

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

}  // namespace verbsim::detail
