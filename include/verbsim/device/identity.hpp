#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstring>

namespace verbsim::detail::sim {

struct Device : ibv_device {
  // libmlx5 reads the provider's fields, which lie past the public struct.
  std::array<std::byte, 256> padding{};
  __be64 guid = 0;
};

/// A real device has its provider's table right after the public struct.
inline bool is_simulated(const ibv_device* device) {
  const void* provider = nullptr;
  std::memcpy(static_cast<void*>(&provider), device + 1, sizeof provider);
  return provider == nullptr;
}

}  // namespace verbsim::detail::sim
