// rdma_getaddrinfo, whose real form needs a kernel device and asks ibacm for a route.
#pragma once

#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <cstdlib>
#include <cstring>

namespace verbsim::c_api::cm {

/// From malloc, for librdmacm's own rdma_freeaddrinfo.
inline void copy_address(sockaddr*& to, socklen_t& to_length, const sockaddr* from,
                         socklen_t length) {
  if (to != nullptr || length == 0) return;
  to = static_cast<sockaddr*>(std::malloc(length));
  if (to == nullptr) return;
  std::memcpy(to, from, length);
  to_length = length;
}

/// Returns what getaddrinfo does.
inline int look_up(const char* node, const char* service, const rdma_addrinfo& hints,
                   rdma_addrinfo& result) {
  const bool passive = (hints.ai_flags & RAI_PASSIVE) != 0;
  const bool datagram = hints.ai_qp_type == IBV_QPT_UD || hints.ai_port_space == RDMA_PS_UDP ||
                        hints.ai_port_space == RDMA_PS_IPOIB;
  addrinfo wanted{};
  wanted.ai_flags =
      (passive ? AI_PASSIVE : 0) | ((hints.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0);
  wanted.ai_family = hints.ai_family;
  wanted.ai_socktype = datagram ? SOCK_DGRAM : SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(node, service, &wanted, &found)) return code;
  result.ai_flags = hints.ai_flags & RAI_PASSIVE;
  result.ai_family = found->ai_family;
  if (result.ai_qp_type == 0) result.ai_qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC;
  if (result.ai_port_space == 0) result.ai_port_space = datagram ? RDMA_PS_UDP : RDMA_PS_TCP;
  copy_address(passive ? result.ai_src_addr : result.ai_dst_addr,
               passive ? result.ai_src_len : result.ai_dst_len, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return 0;
}

/// One that the program never took. verbsim does not link librdmacm, and so cannot ask it.
struct FreeAddressInfo {
  void operator()(rdma_addrinfo* info) const {
    std::free(info->ai_src_addr);
    std::free(info->ai_dst_addr);
    std::free(info);
  }
};

inline int get_address_info(const char* node, const char* service, const rdma_addrinfo& hints,
                            rdma_addrinfo** found) {
  auto* result = static_cast<rdma_addrinfo*>(std::calloc(1, sizeof(rdma_addrinfo)));
  if (result == nullptr) return -1;
  result->ai_flags = hints.ai_flags;
  result->ai_family = hints.ai_family;
  result->ai_qp_type = hints.ai_qp_type;
  result->ai_port_space = hints.ai_port_space;
  if (node == nullptr && service == nullptr) {
    copy_address(result->ai_dst_addr, result->ai_dst_len, hints.ai_dst_addr, hints.ai_dst_len);
  } else if (const int code = look_up(node, service, hints, *result)) {
    std::free(result);
    return code;
  }
  copy_address(result->ai_src_addr, result->ai_src_len, hints.ai_src_addr, hints.ai_src_len);
  *found = result;
  return 0;
}

}  // namespace verbsim::c_api::cm
