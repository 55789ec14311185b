// What the predicates of both test frameworks take. It needs neither.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <verbsim/core/units.hpp>

namespace verbsim::testing {

/// How long a predicate waits by default. It is longer than Mellanox's usual retry budgets, and on
/// the simulator it passes at once.
inline constexpr Duration patience = std::chrono::seconds{90};

/// The completion that a test expects. Whatever is left unset may be anything.
struct Expected {
  std::optional<std::uint64_t> id{};         ///< The request's `id`.
  ibv_wc_status status = IBV_WC_SUCCESS;     ///< How it ended.
  std::optional<std::uint32_t> bytes{};      ///< As Success::bytes.
  std::optional<std::uint32_t> immediate{};  ///< In host byte order.
};

}  // namespace verbsim::testing
