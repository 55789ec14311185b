#pragma once

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <verbsim/inject/rules/rule_flag.hpp>
#include <verbsim/inject/rules/rule_set.hpp>
#include "exec/identity.hpp"
#include "live/rules.hpp"
#include "preload/membership.hpp"
#include "preload/run.hpp"

namespace verbsim::preload {

/// Arms those of the rules that are for this process, and counts their firing where others see it.
class Arming {
 public:
  /// `number` is what the key `process` calls it. `journal` is null on a real device.
  Arming(detail::RuleSet& rules, const live::Journal* journal, std::uint64_t number,
         std::uint64_t seed_offset)
      : rules_(rules), journal_(journal), number_(number), seed_offset_(seed_offset) {
    rules.on_fire([this](const detail::ArmedRule& rule) { count(rule); });
  }

  /// Whether it names a call that may come before any device is opened.
  static bool is_needed_early(std::string_view text) {
    const auto spec = read(text);
    const std::string call = spec ? spec->call.value_or("") : "";
    return (spec && spec->kind == Kind::cm_failure) || call == "ibv_get_device_list" ||
           call.starts_with("rdma_");
  }

  /// One of the command's own.
  void arm_given(std::size_t index) {
    if (add(detail::parse_rule(settings().rules.at(index).view()), settings().rule_ids.at(index),
            index))
      counters().rules.at(index).armed = true;
  }

  void arm(const live::Record& entry) {
    if (const auto index = index_among_given(entry.id)) {
      arm_given(*index);
    } else if (auto spec = read(journal_->text_of(entry.id))) {
      // Its times count from its injection. A `from` of 0 means that there is none.
      const Duration delay = entry.time - settings().start.time_since_epoch();
      if (spec->from != Duration{})
        spec->from = std::max(live::shifted(spec->from, delay), Duration{1});
      spec->until = live::shifted(spec->until, delay);
      add(*spec, entry.id, std::uint64_t{entry.id} << 32U);
    }
  }

  void disarm(detail::model::Cause id) {
    if (const auto rule = armed_.extract(id); !rule.empty()) rules_.end(*rule.mapped());
  }

 private:
  /// Another process may have scribbled on a rule in the journal.
  static std::optional<detail::RuleSpec> read(std::string_view text) {
    try {
      return detail::parse_rule(text);
    } catch (const std::invalid_argument&) {
      return std::nullopt;
    }
  }

  static std::optional<std::size_t> index_among_given(detail::model::Cause id) {
    const auto ids = settings().given_rules();
    const auto found = std::ranges::find(ids, id);
    if (found == ids.end()) return std::nullopt;
    return static_cast<std::size_t>(found - ids.begin());
  }

  bool add(const detail::RuleSpec& spec, detail::model::Cause id, std::uint64_t salt) {
    const std::string program = program_invocation_short_name;
    if (spec.process && exec::as_rank(*spec.process) != number_ && *spec.process != program &&
        *spec.process != program + own_tag())
      return false;
    const std::uint64_t seed =
        settings().seed * 0x9e3779b97f4a7c15U + seed_offset_ * exec::most_rules + salt;
    armed_[id] = &rules_.add(live::scaled(spec, settings().time_scale), seed, id);
    return true;
  }

  void count(const detail::ArmedRule& rule) const {
    if (exec::Member* member = own_member()) member->struck = true;
    if (journal_ != nullptr) ++journal_->counts_of(rule.id).fired;
    if (const auto index = index_among_given(rule.id)) {
      auto& counts = counters().rules.at(*index);
      ++counts.fired;
      if (rule.emulated) counts.emulated = true;
    }
  }

  detail::RuleSet& rules_;
  const live::Journal* journal_;
  std::uint64_t number_;
  std::uint64_t seed_offset_;
  std::map<detail::model::Cause, detail::ArmedRule*> armed_;
};

}  // namespace verbsim::preload
