#pragma once

#include <endian.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>

#include <cstdint>
#include <cstring>
#include <verbsim/core/detail/ip_address.hpp>

namespace verbsim::detail::sim {

/// An address as rdma_cm takes it. One of AF_IB is a GID, and a service id that holds the port
/// space above the port.
struct CmAddress : IpAddress {
  std::uint64_t service = 0;
  std::uint64_t service_mask = 0;

  static CmAddress of(const sockaddr* native) {
    if (native == nullptr || native->sa_family != AF_IB) return {IpAddress::of(native)};
    const auto* ib = reinterpret_cast<const sockaddr_ib*>(native);
    const std::uint64_t mask = be64toh(ib->sib_sid_mask);
    const std::uint64_t service = be64toh(ib->sib_sid);
    CmAddress address{{AF_IB, static_cast<std::uint16_t>(service & mask)}, service, mask};
    std::memcpy(address.bytes.data(), &ib->sib_addr, address.bytes.size());
    return address;
  }

  [[nodiscard]] std::uint16_t named_space() const {
    return static_cast<std::uint16_t>(service >> 16U);
  }

  /// The space in which an id of `own` gets this address's port, or 0 if there is none.
  [[nodiscard]] std::uint16_t space_for(rdma_port_space own) const {
    if (family != AF_IB) return own;
    for (const rdma_port_space space : {RDMA_PS_IB, RDMA_PS_TCP, RDMA_PS_UDP}) {
      if ((own == space || own == RDMA_PS_IB) &&
          ((service >> 16U ^ space) & service_mask >> 16U) == 0)
        return space;
    }
    return 0;
  }
};

inline sockaddr_storage native_address(const IpAddress& address, std::uint16_t space) {
  if (address.family != AF_IB) return address.native();
  sockaddr_ib ib{};
  ib.sib_family = AF_IB;
  ib.sib_pkey = 0xffff;
  std::memcpy(&ib.sib_addr, address.bytes.data(), address.bytes.size());
  ib.sib_sid = htobe64(std::uint64_t{space} << 16U | address.port);
  ib.sib_sid_mask = UINT64_MAX;
  sockaddr_storage storage{};
  std::memcpy(&storage, &ib, sizeof ib);
  return storage;
}

}  // namespace verbsim::detail::sim
