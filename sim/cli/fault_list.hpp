// What `verbsim faults` prints.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <verbsim/core/detail/spelling.hpp>
#include <verbsim/inject/rules/rule_keys.hpp>

namespace verbsim::cli {

/// Every kind, or only the one that is named. Throws std::invalid_argument.
inline std::string fault_list(const std::optional<std::string>& only) {
  const std::size_t wanted = only ? detail::choose("kind", *only, detail::kind_names) : 0;
  if (const auto kind = static_cast<Kind>(wanted); only && !detail::is_injectable(kind)) {
    throw std::invalid_argument(
        fmt::format("{} is only diagnosed, and cannot be injected", name(kind)));
  }
  std::string text;
  for (const detail::KindRow& row : detail::kind_table) {
    if (!detail::is_injectable(row.kind) || (only && row.kind != static_cast<Kind>(wanted)))
      continue;
    text += fmt::format("{:<23}{}{}\n{:<23}keys: {}\n", row.name, row.help,
                        detail::needs_simulator(row.kind) ? " (simulator only)" : "", "", row.keys);
  }
  return text +
         fmt::format(
             "\nA value beside a key is its default. Every kind also takes these keys:\n  {}\n"
             "A rule is written KIND[:key=value,...], as in port-down:host=1,duration=2s.\n",
             detail::common_keys);
}

}  // namespace verbsim::cli
