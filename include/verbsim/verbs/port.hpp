#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace verbsim {

/// A GID, in network byte order.
using Gid = std::array<std::uint8_t, 16>;

/// The port that a Device uses, and how it is addressed.
struct Port {
  std::uint8_t number = 1;  ///< Ports count from 1.
  bool ethernet = false;    ///< Whether its link layer is Ethernet, as for RoCE and iWARP.
  /// Whether packets are routed by GID, as on Ethernet, or by LID alone.
  bool uses_gid = false;
  std::uint16_t lid = 0;          ///< On InfiniBand, as the subnet manager gave it.
  std::uint8_t gid_index = 0;     ///< The place of `gid` in the port's table.
  Gid gid{};                      ///< The source address of its packets, if `uses_gid`.
  std::uint32_t mtu = 0;          ///< The active MTU, in bytes.
  std::uint32_t max_message = 0;  ///< The longest message, in bytes.
};

/// What a peer needs in order to reach a queue pair. Plain data: send it over any channel.
struct QpAddress {
  Gid gid{};                    ///< That of the QP's port.
  std::uint16_t lid = 0;        ///< That of the QP's port.
  std::uint16_t mtu = 0;        ///< The port's active MTU, in bytes.
  std::uint32_t number = 0;     ///< The QP's number.
  std::uint32_t first_psn = 0;  ///< The PSN that it starts to send with.
  std::uint32_t qkey = 0;       ///< For UD and SRD.
};

/// On InfiniBand the subnet manager gives the LID; on RoCE it is 0.
struct MulticastGroup {
  Gid gid{};                        ///< The group's MGID.
  std::uint16_t lid = 0;            ///< The group's MLID.
  std::uint32_t qkey = 0x11111111;  ///< That of the members' QPs.
};

/// Whatever is left unset is chosen: the first device with an active port, and its best GID.
struct DeviceOptions {
  std::string name{};                  ///< Such as "mlx5_1". Empty means any.
  std::optional<std::uint8_t> port{};  ///< Counted from 1.
  /// Also turns on GID routing for InfiniBand.
  std::optional<std::uint8_t> gid_index{};
};

}  // namespace verbsim
