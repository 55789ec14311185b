#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace verbsim::detail {

/// Finer than `ibv_qp_type`, which has one value for all that a vendor adds.
enum class Transport : std::uint8_t { rc, uc, ud, xrc_send, xrc_recv, dci, dct, srd };

struct TransportTraits {
  std::string_view name;
  ibv_qp_type type;
  Transport peer;
  bool requests = true;    // It has a send queue.
  bool responds = true;    // It takes requests.
  bool reliable = false;   // It acknowledges and retries.
  bool connected = false;  // It has one peer, from RTR on. Otherwise each request names its own.
  bool datagram = false;   // A send is one packet, and needs the peer's Q_Key.
  bool ordered = true;     // Requests arrive and complete in the order of posting.
  bool writes = false;
  bool reads = false;
  bool atomics = false;
};

// clang-format off
inline constexpr auto transport_table = std::to_array<TransportTraits>({
    {.name = "RC", .type = IBV_QPT_RC, .peer = Transport::rc,
     .reliable = true, .connected = true, .writes = true, .reads = true, .atomics = true},
    {.name = "UC", .type = IBV_QPT_UC, .peer = Transport::uc,
     .connected = true, .writes = true},
    {.name = "UD", .type = IBV_QPT_UD, .peer = Transport::ud,
     .datagram = true},
    {.name = "XRC_SEND", .type = IBV_QPT_XRC_SEND, .peer = Transport::xrc_recv, .responds = false,
     .reliable = true, .connected = true, .writes = true, .reads = true, .atomics = true},
    {.name = "XRC_RECV", .type = IBV_QPT_XRC_RECV, .peer = Transport::xrc_send, .requests = false,
     .reliable = true, .connected = true, .writes = true, .reads = true, .atomics = true},
    {.name = "DCI", .type = IBV_QPT_DRIVER, .peer = Transport::dct, .responds = false,
     .reliable = true, .writes = true, .reads = true, .atomics = true},
    {.name = "DCT", .type = IBV_QPT_DRIVER, .peer = Transport::dci, .requests = false,
     .reliable = true, .writes = true, .reads = true, .atomics = true},
    {.name = "SRD", .type = IBV_QPT_DRIVER, .peer = Transport::srd,
     .reliable = true, .datagram = true, .ordered = false, .writes = true, .reads = true}});
// clang-format on

constexpr const TransportTraits& traits_of(Transport transport) {
  return transport_table[static_cast<std::size_t>(transport)];
}

/// For a type that verbs itself defines. Any other counts as RC, until admission refuses it.
constexpr Transport transport_of(ibv_qp_type type) {
  const auto* row = std::ranges::find(transport_table, type, &TransportTraits::type);
  return row != transport_table.end() && type != IBV_QPT_DRIVER
             ? static_cast<Transport>(row - transport_table.begin())
             : Transport::rc;
}

constexpr bool is_reliable(Transport transport) { return traits_of(transport).reliable; }

}  // namespace verbsim::detail
