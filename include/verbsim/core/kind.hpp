#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace verbsim {

/// One vocabulary for injecting, diagnosing and expecting failures. Releases may add kinds, and
/// renumber them.
enum class Kind : std::uint8_t {
  unsupported_qp,
  memlock,
  retry_exceeded,
  length_error,
  descriptor_exhaustion,
  rnr_retry_exceeded,
  queue_full,
  cq_overrun,
  remote_access,
  local_protection,
  invalid_transition,
  cm_failure,
  resource_limit,
  port_down,
  gid_change,
  device_fatal,
  drop,
  duplicate,
  reorder,
  delay,
  corrupt,
  partition,
  call_error,
  kill,
  flushed,
};

namespace detail {

inline constexpr auto kind_names = std::to_array<std::string_view>({"unsupported-qp",
                                                                    "memlock",
                                                                    "retry-exceeded",
                                                                    "length-error",
                                                                    "descriptor-exhaustion",
                                                                    "rnr-retry-exceeded",
                                                                    "queue-full",
                                                                    "cq-overrun",
                                                                    "remote-access",
                                                                    "local-protection",
                                                                    "invalid-transition",
                                                                    "cm-failure",
                                                                    "resource-limit",
                                                                    "port-down",
                                                                    "gid-change",
                                                                    "device-fatal",
                                                                    "drop",
                                                                    "duplicate",
                                                                    "reorder",
                                                                    "delay",
                                                                    "corrupt",
                                                                    "partition",
                                                                    "call-error",
                                                                    "kill",
                                                                    "flushed"});
static_assert(kind_names.size() == static_cast<std::size_t>(Kind::flushed) + 1);

constexpr bool is_wire_fault(Kind kind) { return kind >= Kind::drop && kind <= Kind::partition; }

/// The other kinds name a way to inject, and show as whatever they lead to.
constexpr bool is_diagnosable(Kind kind) {
  return !is_wire_fault(kind) && kind != Kind::call_error && kind != Kind::kill;
}

}  // namespace detail

/// The spelling that scenario files and reports use.
constexpr std::string_view name(Kind kind) {
  return detail::kind_names.at(static_cast<std::size_t>(kind));
}

}  // namespace verbsim
