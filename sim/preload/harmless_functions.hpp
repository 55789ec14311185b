#pragma once

#include <array>
#include <string_view>

namespace verbsim::preload {

/// The functions of rdma-core that are left to it. tests/stacks/exports_test.sh reads this list.
inline constexpr auto harmless_functions = std::to_array<std::string_view>(
    {// These need no device, and read only public fields.
     "ibv_copy_ah_attr_from_kern", "ibv_copy_path_rec_from_kern", "ibv_copy_path_rec_to_kern",
     "ibv_copy_qp_attr_from_kern", "ibv_dofork_range", "ibv_dontfork_range", "ibv_event_type_str",
     "ibv_fork_init", "ibv_get_device_name", "ibv_get_sysfs_path", "ibv_is_fork_initialized",
     "ibv_node_type_str", "ibv_port_state_str", "ibv_rate_to_mbps", "ibv_rate_to_mult",
     "ibv_read_sysfs_file", "ibv_wc_status_str", "ibv_wr_opcode_str", "rdma_event_str",
     "rdma_freeaddrinfo", "rdma_get_dst_port", "rdma_get_src_port",
     // These take an object that only a real device can make.
     "ibv_dealloc_dmah", "ibv_destroy_comp_cntr", "ibv_dm_export_dmabuf_fd", "ibv_inc_comp_cntr",
     "ibv_inc_err_comp_cntr", "ibv_read_comp_cntr", "ibv_read_err_comp_cntr", "ibv_set_comp_cntr",
     "ibv_set_err_comp_cntr", "ibv_unimport_dm"});

}  // namespace verbsim::preload
