#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>

namespace verbsim::transport {

/// What one end can take. Plain data: exchange it when connecting.
struct SizeLimits {
  std::uint64_t receive_buffer = 0;  ///< The size of its receives, in bytes.
  std::uint32_t max_message = 0;     ///< From Port::max_message.
  std::uint32_t mtu = 0;             ///< From Port::mtu.
};

/// What both ends can work with.
struct AgreedSizes {
  std::uint64_t largest_send = 0;  ///< To the other end, in one work request.
  std::uint32_t path_mtu = 0;      ///< The same from both sides.
};

/// With `datagrams`, a message must also fit in one packet.
constexpr AgreedSizes agree(const SizeLimits& own, const SizeLimits& other,
                            bool datagrams = false) {
  const std::uint32_t mtu = std::min(own.mtu, other.mtu);
  const std::uint32_t on_wire = datagrams ? mtu : std::min(own.max_message, other.max_message);
  return {std::min<std::uint64_t>(other.receive_buffer, on_wire), mtu};
}

/// Calls `send` with each piece of `message`, none longer than `largest`. An empty message is one
/// piece.
template <class Send>
void split(std::span<const std::byte> message, std::size_t largest, Send send) {
  if (largest == 0 && !message.empty())
    throw std::invalid_argument("pieces must hold at least a byte");
  do {
    const std::size_t length = std::min(largest, message.size());
    send(message.first(length));
    message = message.subspan(length);
  } while (!message.empty());
}

}  // namespace verbsim::transport
