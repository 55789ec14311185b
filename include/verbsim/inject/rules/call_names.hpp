#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <verbsim/core/kind.hpp>

namespace verbsim::detail {

/// Every call that a rule can name. Each stands for its extended forms too.
inline constexpr auto selectable_calls = std::to_array<std::string_view>(
    {// Those that post.
     "ibv_post_send", "ibv_post_recv", "ibv_post_srq_recv",
     // Those that make an object: first the ones that pin memory, and last the ones that open a
     // file.
     "ibv_reg_mr", "ibv_create_cq", "ibv_create_qp", "ibv_create_srq", "ibv_alloc_pd",
     "ibv_alloc_mw", "ibv_create_ah", "ibv_open_xrcd", "ibv_create_comp_channel", "ibv_open_device",
     // The rest.
     "ibv_get_device_list", "ibv_close_device", "ibv_query_device", "ibv_query_port",
     "ibv_query_gid", "ibv_query_pkey", "ibv_query_rt_values", "ibv_alloc_parent_domain",
     "ibv_alloc_td", "ibv_dealloc_td", "ibv_reg_dmabuf_mr", "ibv_dealloc_pd", "ibv_close_xrcd",
     "ibv_rereg_mr", "ibv_advise_mr", "ibv_dereg_mr", "ibv_dealloc_mw", "ibv_destroy_comp_channel",
     "ibv_resize_cq", "ibv_destroy_cq", "ibv_modify_srq", "ibv_query_srq", "ibv_get_srq_num",
     "ibv_destroy_srq", "ibv_open_qp", "ibv_modify_qp", "ibv_query_qp", "ibv_attach_mcast",
     "ibv_detach_mcast", "ibv_destroy_qp", "ibv_destroy_ah", "ibv_poll_cq", "ibv_req_notify_cq",
     "ibv_get_cq_event", "ibv_get_async_event", "rdma_create_event_channel", "rdma_create_id",
     "rdma_create_ep", "rdma_getaddrinfo", "rdma_migrate_id", "rdma_bind_addr", "rdma_listen",
     "rdma_set_option", "rdma_resolve_addr", "rdma_resolve_route", "rdma_init_qp_attr",
     "rdma_create_qp", "rdma_create_srq", "rdma_connect", "rdma_get_request", "rdma_accept",
     "rdma_reject", "rdma_establish", "rdma_notify", "rdma_disconnect", "rdma_join_multicast",
     "rdma_leave_multicast", "rdma_get_cm_event"});

constexpr std::span<const std::string_view> calls_of(Kind kind) {
  constexpr std::size_t posting = 3;
  constexpr std::size_t pinning = 4;
  constexpr std::size_t making = 10;
  const std::span<const std::string_view> all{selectable_calls};
  switch (row_of(kind).calls) {
    case Calls::posting: return all.first(posting);
    case Calls::pinning: return all.subspan(posting, pinning);
    case Calls::making: return all.subspan(posting, making);
    default: return all;
  }
}

constexpr bool opens_a_file(std::string_view call) {
  return call == "ibv_create_comp_channel" || call == "ibv_open_device";
}

/// An SRQ's receives go by QP number 0.
constexpr const char* receive_call(std::uint32_t qp) {
  return qp != 0 ? "ibv_post_recv" : "ibv_post_srq_recv";
}

}  // namespace verbsim::detail
