// libibverbs: the way back to the sender of a datagram.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include "c_api/routing.hpp"

namespace {

using namespace verbsim;
using namespace verbsim::c_api;

/// Reads the 40 bytes before a datagram. Returns the GID that it was sent to.
ibv_gid read_route_header(const ibv_grh& header, ibv_global_route& back) {
  constexpr std::uint32_t ipv6 = 6;
  const std::uint32_t first_word = be32toh(header.version_tclass_flow);
  back.flow_label = first_word & 0xfffffU;
  if (first_word >> 28U == ipv6) {
    back.dgid = header.sgid;
    back.hop_limit = header.hop_limit;
    back.traffic_class = static_cast<std::uint8_t>(first_word >> 20U);
    return header.dgid;
  }
  const auto* ipv4 = reinterpret_cast<const std::uint8_t*>(&header) + 20;
  const auto mapped = [](const std::uint8_t* address) {
    ibv_gid gid{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}};
    std::memcpy(&gid.raw[12], address, 4);
    return gid;
  };
  back.dgid = mapped(ipv4 + 12);
  back.hop_limit = ipv4[8];
  back.traffic_class = ipv4[1];
  return mapped(ipv4 + 16);
}

}  // namespace

extern "C" {

int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port_num, ibv_wc* wc, ibv_grh* grh,
                        ibv_ah_attr* ah_attr) {
  if (!is_simulated(context))
    return next<ibv_init_ah_from_wc>(__func__)(context, port_num, wc, grh, ah_attr);
  *ah_attr = {};
  ah_attr->dlid = wc->slid;
  ah_attr->sl = wc->sl;
  ah_attr->src_path_bits = wc->dlid_path_bits;
  ah_attr->port_num = port_num;
  if ((wc->wc_flags & IBV_WC_GRH) == 0) return 0;
  ah_attr->is_global = 1;
  const ibv_gid own = read_route_header(*grh, ah_attr->grh);
  // RoCE v2 is told from v1 by what follows the header.
  constexpr std::uint8_t transport_follows = 0x1b;
  const bool v2 =
      be32toh(grh->version_tclass_flow) >> 28U != 6 || grh->next_hdr != transport_follows;
  // The table may have gaps, where an address has moved or belongs to another namespace.
  Backend& backend = *backend_of(context);
  const std::uint32_t length = std::min(backend.profile(context)->gid_table_length.value, 256U);
  for (std::uint32_t index = 0; index < length; ++index) {
    ibv_gid_entry entry{};
    if (backend.query_gid(context, port_num, index, &entry) != 0 ||
        !std::ranges::equal(entry.gid.raw, own.raw) ||
        v2 != (entry.gid_type == IBV_GID_TYPE_ROCE_V2))
      continue;
    ah_attr->grh.sgid_index = static_cast<std::uint8_t>(index);
    return 0;
  }
  return as_minus_one(EINVAL);
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh, std::uint8_t port_num) {
  const detail::CallSite site;
  ibv_ah_attr path{};
  return ibv_init_ah_from_wc(pd->context, port_num, wc, grh, &path) == 0 ? ibv_create_ah(pd, &path)
                                                                         : nullptr;
}

}  // extern "C"
