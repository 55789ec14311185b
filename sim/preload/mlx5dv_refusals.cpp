// libmlx5: what only a real device can do. Its other functions take an object that these would
// make.
#include <infiniband/mlx5dv.h>

#include <cerrno>
#include <cstdint>

#include "c_api/interpose.hpp"
#include "c_api/routing.hpp"

namespace verbsim::preload::refusals {

/// These take at most eight integers and pointers, and arguments that one lacks do no harm.
using Word = std::uintptr_t;
inline constexpr Word no_object = 0;
inline constexpr Word error_code = EOPNOTSUPP;
inline constexpr Word minus_one = ~Word{0};

// Each finds the context from a function's first argument.
static inline ibv_context* context(void* first) { return static_cast<ibv_context*>(first); }
static inline ibv_context* object(void* first) { return *static_cast<ibv_context**>(first); }
static inline ibv_context* mkey(void* first) {
  return static_cast<mlx5dv_mkey_init_attr*>(first)->pd->context;
}

// NOLINTNEXTLINE(cppcoreguidelines-macro-usage): each needs a symbol of its own.
#define VERBSIM_REFUSE(name, find_context, failure)                                          \
  VERBSIM_INTERPOSE(Word, name, void* first, Word b, Word c, Word d, Word e, Word f, Word g, \
                    Word h) {                                                                \
    if (!c_api::is_simulated(find_context(first)))                                           \
      return VERBSIM_NEXT(name)(first, b, c, d, e, f, g, h);                                 \
    c_api::unsupported(#name);                                                               \
    return failure;                                                                          \
  }

VERBSIM_REFUSE(mlx5dv_alloc_dm, context, no_object)
VERBSIM_REFUSE(mlx5dv_alloc_var, context, no_object)
VERBSIM_REFUSE(mlx5dv_create_flow_action_esp, context, no_object)
VERBSIM_REFUSE(mlx5dv_create_flow_action_modify_header, context, no_object)
VERBSIM_REFUSE(mlx5dv_create_flow_action_packet_reformat, context, no_object)
VERBSIM_REFUSE(mlx5dv_create_flow_matcher, context, no_object)
VERBSIM_REFUSE(mlx5dv_create_steering_anchor, context, no_object)
VERBSIM_REFUSE(mlx5dv_create_wq, context, no_object)
VERBSIM_REFUSE(mlx5dv_crypto_login_create, context, no_object)
VERBSIM_REFUSE(mlx5dv_dek_create, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_alloc_msi_vector, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_alloc_uar, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_create_cmd_comp, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_create_eq, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_create_event_channel, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_obj_create, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_obj_import, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_umem_import, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_umem_reg, context, no_object)
VERBSIM_REFUSE(mlx5dv_devx_umem_reg_ex, context, no_object)
VERBSIM_REFUSE(mlx5dv_dr_action_create_dest_ibv_qp, object, no_object)
VERBSIM_REFUSE(mlx5dv_dr_domain_create, context, no_object)
VERBSIM_REFUSE(mlx5dv_pp_alloc, context, no_object)
VERBSIM_REFUSE(mlx5dv_sched_leaf_create, context, no_object)
VERBSIM_REFUSE(mlx5dv_sched_node_create, context, no_object)
VERBSIM_REFUSE(mlx5dv_var_import, context, no_object)
VERBSIM_REFUSE(_mlx5dv_query_port, context, error_code)
VERBSIM_REFUSE(mlx5dv_crypto_login, context, error_code)
VERBSIM_REFUSE(mlx5dv_crypto_login_query_state, context, error_code)
VERBSIM_REFUSE(mlx5dv_crypto_logout, context, error_code)
VERBSIM_REFUSE(mlx5dv_dci_stream_id_reset, object, error_code)
VERBSIM_REFUSE(mlx5dv_devx_cq_modify, object, error_code)
VERBSIM_REFUSE(mlx5dv_devx_cq_query, object, error_code)
VERBSIM_REFUSE(mlx5dv_devx_general_cmd, context, error_code)
VERBSIM_REFUSE(mlx5dv_devx_qp_modify, object, error_code)
VERBSIM_REFUSE(mlx5dv_devx_qp_query, object, error_code)
VERBSIM_REFUSE(mlx5dv_devx_query_eqn, context, error_code)
VERBSIM_REFUSE(mlx5dv_devx_srq_modify, object, error_code)
VERBSIM_REFUSE(mlx5dv_devx_srq_query, object, error_code)
VERBSIM_REFUSE(mlx5dv_get_clock_info, context, error_code)
VERBSIM_REFUSE(mlx5dv_get_data_direct_sysfs_path, context, error_code)
VERBSIM_REFUSE(mlx5dv_map_ah_to_qp, object, error_code)
VERBSIM_REFUSE(mlx5dv_modify_qp_lag_port, object, error_code)
VERBSIM_REFUSE(mlx5dv_modify_qp_sched_elem, object, error_code)
VERBSIM_REFUSE(mlx5dv_modify_qp_udp_sport, object, error_code)
VERBSIM_REFUSE(mlx5dv_query_qp_lag_port, object, error_code)
VERBSIM_REFUSE(mlx5dv_reserved_qpn_alloc, context, error_code)
VERBSIM_REFUSE(mlx5dv_reserved_qpn_dealloc, context, error_code)
VERBSIM_REFUSE(mlx5dv_set_context_attr, context, error_code)
VERBSIM_REFUSE(mlx5dv_vfio_process_events, context, error_code)
VERBSIM_REFUSE(mlx5dv_create_mkey, mkey, no_object)
VERBSIM_REFUSE(mlx5dv_vfio_get_events_fd, context, minus_one)

}  // namespace verbsim::preload::refusals
