// The events that do not come from the network: the program's own, and those of name resolution.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include "c_api/cm/events.hpp"
#include "c_api/newer_abi.hpp"

namespace verbsim::c_api::cm {

inline void write_event(Id& id, int type, int status, std::uint64_t argument) {
  detail::CmEvent event{{id.inner, nullptr, RDMA_CM_EVENT_ADDR_CHANGE, status, {}}, {}, type};
  std::memcpy(&event.native.param, &argument, sizeof argument);
  id.library->manager->write_event(event);
}

inline int write_user_event(Id& id, int type, int status, std::uint64_t argument) {
  if (type != abi::cm_event_user) return EINVAL;
  write_event(id, type, status, argument);
  return 0;
}

inline int resolve_address_info(Id& id, const char* node, const char* service,
                                const rdma_addrinfo* hints) {
  if (id.resolved) return EBUSY;
  if (hints != nullptr && (hints->ai_flags & abi::rai_sa) != 0)
    return unsupported("rdma_resolve_addrinfo through the subnet administrator");
  rdma_addrinfo* found = nullptr;
  // librdmacm too leaves getaddrinfo's code in errno.
  if (const int code = rdma_getaddrinfo(node, service, hints, &found)) return code;
  id.resolved.reset(found);
  write_event(id, abi::cm_event_addrinfo_resolved, 0, 0);
  return complete(id, 0);
}

inline int take_address_info(Id& id, rdma_addrinfo** info) {
  if (!id.resolved) return ENOENT;
  *info = id.resolved.release();
  return 0;
}

}  // namespace verbsim::c_api::cm
