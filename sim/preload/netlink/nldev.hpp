// What the kernel answers on NETLINK_RDMA about devices and ports.
#pragma once

#include <endian.h>
#include <fmt/format.h>
#include <rdma/rdma_netlink.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <vector>
#include <verbsim/device/identity.hpp>
#include <verbsim/device/queries.hpp>

#include "preload/idle_adapters.hpp"
#include "preload/interface.hpp"
#include "preload/netlink/message.hpp"

namespace verbsim::preload::netlink {

class Nldev {
 public:
  Nldev(const Profile& profile, int host, int adapters, const Message& request)
      : idle_(profile, host, adapters),
        adapters_(static_cast<unsigned>(adapters)),
        request_(request) {}

  /// Adds the replies, and returns an errno value.
  int answer(std::vector<Reply>& replies) const {
    const int type = request_.header.nlmsg_type;
    if (type == type_of(RDMA_NLDEV_CMD_SYS_GET)) {
      replies.push_back(Reply{request_, type}
                            .number<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_NETNS_MODE, 1)
                            .number<std::uint8_t>(RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK, 1));
      return 0;
    }
    if (type != type_of(RDMA_NLDEV_CMD_GET) && type != type_of(RDMA_NLDEV_CMD_PORT_GET))
      return EOPNOTSUPP;
    if (type == type_of(RDMA_NLDEV_CMD_GET) && request_.is_dump()) {
      for (unsigned index = 0; index < adapters_; ++index)
        replies.push_back(device(static_cast<int>(index)));
      return 0;
    }
    const std::uint32_t index = argument(RDMA_NLDEV_ATTR_DEV_INDEX);
    if (index >= adapters_) return EINVAL;
    if (type == type_of(RDMA_NLDEV_CMD_GET)) replies.push_back(device(static_cast<int>(index)));
    for (std::uint8_t number = 1;
         type == type_of(RDMA_NLDEV_CMD_PORT_GET) && number <= adapter_.profile.port_count;
         ++number) {
      if (request_.is_dump() || number == argument(RDMA_NLDEV_ATTR_PORT_INDEX))
        replies.push_back(port(static_cast<int>(index), number));
    }
    return replies.empty() ? EINVAL : 0;
  }

 private:
  static constexpr int type_of(int command) { return RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command); }

  [[nodiscard]] std::uint32_t argument(int attribute) const {
    const auto value = request_.attribute(attribute);
    return value ? value_in<std::uint32_t>(*value) : UINT32_MAX;
  }

  [[nodiscard]] Reply about(int index) const {
    return Reply{request_, request_.header.nlmsg_type}
        .number<std::uint32_t>(RDMA_NLDEV_ATTR_DEV_INDEX, index)
        .text(RDMA_NLDEV_ATTR_DEV_NAME, detail::sim::device_name(adapter_.profile, index));
  }

  [[nodiscard]] Reply device(int index) const {
    const Profile& profile = adapter_.profile;
    const ibv_device_attr_ex attr = detail::sim::query_device(adapter_, index);
    Reply reply = about(index);
    reply.number<std::uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, attr.orig_attr.phys_port_cnt)
        .number<std::uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, attr.device_cap_flags_ex)
        .text(RDMA_NLDEV_ATTR_FW_VERSION, profile.firmware)
        .number<std::uint64_t>(RDMA_NLDEV_ATTR_NODE_GUID, be64toh(attr.orig_attr.node_guid))
        .number<std::uint64_t>(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID,
                               be64toh(attr.orig_attr.sys_image_guid))
        .number<std::uint8_t>(RDMA_NLDEV_ATTR_DEV_NODE_TYPE,
                              detail::sim::make_device(profile, adapter_.host, index).node_type);
    if (profile.network == Network::infiniband) reply.text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "ib");
    if (profile.network == Network::roce) reply.text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "roce");
    if (profile.network == Network::iwarp) reply.text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, "iw");
    return reply;
  }

  [[nodiscard]] Reply port(int index, std::uint8_t number) const {
    constexpr std::uint64_t link_local_prefix = 0xfe80ULL << 48U;
    ibv_port_attr attr{};
    detail::sim::query_port(adapter_, index, number, attr);
    Reply reply = about(index);
    reply.number<std::uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, number)
        .number<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_STATE, attr.state)
        .number<std::uint8_t>(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, attr.phys_state);
    if (attr.link_layer == IBV_LINK_LAYER_INFINIBAND) {
      reply.number<std::uint64_t>(RDMA_NLDEV_ATTR_CAP_FLAGS, attr.port_cap_flags)
          .number<std::uint64_t>(RDMA_NLDEV_ATTR_SUBNET_PREFIX, link_local_prefix)
          .number<std::uint32_t>(RDMA_NLDEV_ATTR_LID, attr.lid)
          .number<std::uint32_t>(RDMA_NLDEV_ATTR_SM_LID, attr.sm_lid)
          .number<std::uint8_t>(RDMA_NLDEV_ATTR_LMC, attr.lmc);
    } else if (attr.link_layer == IBV_LINK_LAYER_ETHERNET) {
      reply.number<std::uint32_t>(RDMA_NLDEV_ATTR_NDEV_INDEX, detail::sim::loopback_index)
          .text(RDMA_NLDEV_ATTR_NDEV_NAME, interface_name);
    }
    return reply;
  }

  IdleAdapters idle_;
  const detail::sim::AdapterState& adapter_ = idle_.state();
  unsigned adapters_;
  const Message& request_;
};

}  // namespace verbsim::preload::netlink
