// A ledger that clients add to. Both ends run on the same kind of machine.
#pragma once

#include <cstdint>

namespace ledger {

inline constexpr std::uint16_t port = 7471;

struct Request {
  std::uint64_t client = 0;
  std::uint64_t sequence = 0;  // From 1. A request that is sent again keeps its number.
  std::int64_t amount = 0;
};

struct Reply {
  std::int64_t total = 0;
};

}  // namespace ledger
