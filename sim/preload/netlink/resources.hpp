// The nested attributes with which the kernel answers `rdma res` and `rdma statistic`.
#pragma once

#include <rdma/rdma_netlink.h>

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include "live/qp_list.hpp"
#include "preload/netlink/message.hpp"
#include "views/port_counters.hpp"

namespace verbsim::preload::netlink {

inline Reply resource_summary(live::HostView& host, int adapter) {
  constexpr auto sorts =
      std::to_array<std::pair<std::string_view, std::string_view>>({{"pd", "ibv_alloc_pd"},
                                                                    {"cq", "ibv_create_cq"},
                                                                    {"qp", "ibv_create_qp"},
                                                                    {"mr", "ibv_reg_mr"},
                                                                    {"ctx", "ibv_open_device"},
                                                                    {"srq", "ibv_create_srq"}});
  Reply summary;
  for (const auto& [sort, call] : sorts) {
    const std::size_t index = detail::model::sort_made_by(call);
    std::uint64_t count = 0;
    host.slots.each_alive([&](const live::Slot& slot, live::SlotId /*id*/) {
      count += slot.counters.objects.at(index).at(static_cast<std::size_t>(adapter));
    });
    summary.nest(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY,
                 Reply{}
                     .text(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, sort)
                     .number<std::uint64_t>(RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, count));
  }
  return summary;
}

inline Reply qp_entry(const live::QpListing& qp, pid_t owner) {
  Reply entry;
  if (qp.port != 0) entry.number<std::uint32_t>(RDMA_NLDEV_ATTR_PORT_INDEX, qp.port);
  entry.number<std::uint32_t>(RDMA_NLDEV_ATTR_RES_LQPN, qp.number);
  if (qp.type == IBV_QPT_RC || qp.type == IBV_QPT_UC) {
    entry.number<std::uint32_t>(RDMA_NLDEV_ATTR_RES_RQPN, qp.peer)
        .number<std::uint32_t>(RDMA_NLDEV_ATTR_RES_RQ_PSN, qp.rq_psn);
  }
  entry.number<std::uint32_t>(RDMA_NLDEV_ATTR_RES_SQ_PSN, qp.sq_psn)
      .number<std::uint8_t>(RDMA_NLDEV_ATTR_RES_TYPE, qp.type)
      .number<std::uint8_t>(RDMA_NLDEV_ATTR_RES_STATE, qp.state)
      .number<std::uint32_t>(RDMA_NLDEV_ATTR_RES_PID, owner);
  return Reply{}.nest(RDMA_NLDEV_ATTR_RES_QP_ENTRY, entry);
}

inline Reply counter_table(const views::NamedCounts& counts) {
  Reply table;
  for (const auto& [name, count] : counts) {
    table.nest(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY,
               Reply{}
                   .text(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME, name)
                   .number<std::uint64_t>(RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE, count));
  }
  return table;
}

}  // namespace verbsim::preload::netlink
