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
inline constexpr KindSet injectable_kinds =
    wire_kinds | standing_kinds |
    kinds({Kind::retry_exceeded, Kind::length_error, Kind::queue_full});

constexpr bool contains(KindSet set, Kind kind) { return (set & kinds({kind})) != 0; }

/// The calls that pin memory, and then those that post.
inline constexpr auto selectable_calls = std::to_array<std::string_view>(
    {"ibv_reg_mr", "ibv_create_cq", "ibv_create_qp", "ibv_create_srq", "ibv_post_send",
     "ibv_post_recv", "ibv_post_srq_recv"});

constexpr std::span<const std::string_view> calls_of(Kind kind) {
  constexpr std::size_t pinning = 4;
  const std::span all{selectable_calls};
  return kind == Kind::queue_full ? all.subspan(pinning) : all.first(pinning);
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

// clang-format off
inline constexpr auto rule_keys = std::to_array<RuleKey>({
  {"host", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.host = static_cast<Host>(parse_u32(t, 0xffff)); },
   [](const RuleSpec& r) { return r.host ? fmt::to_string(index_of(*r.host)) : ""; }},
  {"process", injectable_kinds,
   [](RuleSpec& r, RuleKey::Text t) { r.process = trimmed(t); }, show_plain<&RuleSpec::process>},
  {"qp", wire_kinds | kinds({Kind::retry_exceeded, Kind::length_error, Kind::queue_full}),
   [](RuleSpec& r, RuleKey::Text t) { r.qp = parse_u32(t, 0xffffff); }, show_plain<&RuleSpec::qp>},
  {"call", kinds({Kind::memlock, Kind::queue_full}),
   [](RuleSpec& r, RuleKey::Text t) { r.call = calls_of(r.kind)[choose("call", t, calls_of(r.kind))]; },
   show_plain<&RuleSpec::call>},
  {"opcode", wire_kinds | kinds({Kind::retry_exceeded, Kind::queue_full}),
   [](RuleSpec& r, RuleKey::Text t) {
     r.opcode = static_cast<Opcode>(choose("opcode", t, opcode_words));
   },
   [](const RuleSpec& r) {
     return std::string{r.opcode ? opcode_words.at(static_cast<std::size_t>(*r.opcode)) : ""};
   }},
  {"limit", kinds({Kind::memlock, Kind::length_error, Kind::descriptor_exhaustion}),
   [](RuleSpec& r, RuleKey::Text t) { r.limit = parse_size(t); },
   [](const RuleSpec& r) {
     const bool bytes = r.limit && r.kind != Kind::descriptor_exhaustion;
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
  {"duration", kinds({Kind::retry_exceeded, Kind::partition, Kind::delay, Kind::reorder}),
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
  std::vector<std::string_view> injectable;
  std::ranges::copy_if(kind_names, std::back_inserter(injectable), [](std::string_view kind) {
    return contains(injectable_kinds, parse_kind(kind));
  });
  require(contains(injectable_kinds, rule.kind),
          fmt::format("{} is diagnosed but cannot be injected; these can: {}", name(rule.kind),
                      fmt::join(injectable, ", ")));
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
}

}  // namespace verbsim::detail
