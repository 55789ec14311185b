#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string_view>
#include <vector>
#include <verbsim/core/detail/take_until.hpp>
#include <verbsim/inject/rules/rule_checks.hpp>
#include <verbsim/inject/rules/rule_keys.hpp>

namespace verbsim::detail {

/// Reads KIND[:key=value,...], which `rule_text` writes. Throws std::invalid_argument.
inline RuleSpec parse_rule(std::string_view text) {
  std::vector<std::string_view> names;
  names.reserve(rule_keys.size());
  for (const RuleKey& key : rule_keys) names.push_back(key.name);

  RuleSpec rule{.kind = parse_kind(take_until(text, ':'))};
  std::vector<bool> given(names.size());
  while (!text.empty()) {
    std::string_view setting = take_until(text, ',');
    if (trimmed(setting).empty()) continue;
    if (setting.find('=') == std::string_view::npos) reject(setting, "of the form key=value");
    const std::size_t index = choose("key", take_until(setting, '='), names);
    const RuleKey& key = rule_keys.at(index);
    if (given[index]) throw std::invalid_argument(fmt::format("'{}' is given twice", key.name));
    given[index] = true;
    try {
      key.read(rule, setting);
    } catch (const std::invalid_argument& complaint) {
      throw std::invalid_argument(fmt::format("{}: {}", key.name, complaint.what()));
    }
  }
  check_whole_rule(rule);
  return rule;
}

}  // namespace verbsim::detail
