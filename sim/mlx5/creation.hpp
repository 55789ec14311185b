// What mlx5dv adds to the attributes of a new CQ or QP.
#pragma once

#include <fmt/format.h>
#include <infiniband/mlx5dv.h>
#include <infiniband/verbs.h>

#include <any>
#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <verbsim/core/detail/driver_qp.hpp>
#include <verbsim/device/objects.hpp>
#include <verbsim/profile/detail/admission.hpp>

namespace verbsim::mlx5 {

namespace sim = detail::sim;
using detail::Refusal;
using detail::Transport;

/// What libmlx5 would keep with one of the adapter's objects. It needs a turn at the adapter.
template <class Part, class Object>
Part& part_of(Object& object) {
  if (!object.front_end.has_value()) object.front_end.template emplace<Part>();
  return std::any_cast<Part&>(object.front_end);
}

/// One of libmlx5's environment variables.
inline std::string_view setting(const char* variable, const char* usual) {
  const char* found = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): as libmlx5 does.
  return found != nullptr ? found : usual;
}

/// Removes an object's rings as the adapter destroys it. Until then other threads may use them,
/// since destroying waits for events to be acknowledged.
using RingOwner = std::shared_ptr<void>;

struct SrqPart {
  RingOwner rings;
};

struct CqPart {
  RingOwner rings;
  std::uint32_t cqe_size = setting("MLX5_CQE_SIZE", "64") == "128" ? 128 : 64;
};

struct ExtendedQp : mlx5dv_qp_ex {
  ibv_qp_ex* verbs = nullptr;
};

struct QpPart {
  RingOwner rings;
  // How many requests that verbs posted have completed.
  std::uint16_t sends_completed = 0;
  std::uint16_t receives_completed = 0;
  std::uint32_t create_flags = 0;
  ExtendedQp extension{};
};

/// Which small payloads go into the CQE as well as into their buffer.
struct InlineScatter {
  bool of_receives = false;
  bool of_responses = false;
};

inline InlineScatter scatter_of(sim::Qp& qp) {
  const std::uint32_t flags = part_of<QpPart>(qp).create_flags;
  const bool asked = (flags & MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE) != 0;
  if ((flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE) != 0 || qp.traits().datagram ||
      (!asked && setting("MLX5_SCATTER_TO_CQE", "1") == "0"))
    return {};
  return {.of_receives = true, .of_responses = asked || qp.signals_all};
}

inline Refusal check_cq(const mlx5dv_cq_init_attr& own) {
  const auto has = [&](std::uint64_t field) { return (own.comp_mask & field) != 0; };
  if (own.comp_mask >= 2 * std::uint64_t{MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE})
    return {EINVAL, "comp_mask has unknown bits"};
  const std::string size = has(MLX5DV_CQ_INIT_ATTR_MASK_CQE_SIZE)
                               ? fmt::to_string(own.cqe_size)
                               : std::string{setting("MLX5_CQE_SIZE", "64")};
  if (size != "64" && size != "128") return {EINVAL, "a CQE has 64 or 128 bytes"};
  // libmlx5 gives EINVAL for a feature that mlx5dv_query_device did not offer.
  if (has(MLX5DV_CQ_INIT_ATTR_MASK_COMPRESSED_CQE))
    return {EINVAL, "CQE compression is not simulated"};
  if (has(MLX5DV_CQ_INIT_ATTR_MASK_FLAGS) && own.flags != 0)
    return {EINVAL, "CQE padding is not simulated"};
  return {};
}

inline std::uint32_t create_flags_of(const mlx5dv_qp_init_attr& own) {
  return (own.comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS) != 0 ? own.create_flags : 0;
}

inline std::optional<detail::DriverQp> driver_qp_of(const mlx5dv_qp_init_attr& own) {
  if ((own.comp_mask & MLX5DV_QP_INIT_ATTR_MASK_DC) == 0) return std::nullopt;
  if (own.dc_init_attr.dc_type == MLX5DV_DCTYPE_DCI) return detail::DriverQp{Transport::dci};
  return detail::DriverQp{Transport::dct, own.dc_init_attr.dct_access_key};
}

inline Refusal check_qp(const ibv_qp_init_attr_ex& attr, const mlx5dv_qp_init_attr& own) {
  const auto has = [&](std::uint64_t field) { return (own.comp_mask & field) != 0; };
  constexpr std::uint32_t scatter =
      MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE | MLX5DV_QP_CREATE_ALLOW_SCATTER_TO_CQE;
  if (own.comp_mask >= 2 * std::uint64_t{MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS})
    return {EINVAL, "comp_mask has unknown bits"};
  if (has(MLX5DV_QP_INIT_ATTR_MASK_DC) != (attr.qp_type == IBV_QPT_DRIVER))
    return {EINVAL, "a DC QP needs both the type IBV_QPT_DRIVER and dc_init_attr"};
  if (has(MLX5DV_QP_INIT_ATTR_MASK_DC) && own.dc_init_attr.dc_type != MLX5DV_DCTYPE_DCI &&
      own.dc_init_attr.dc_type != MLX5DV_DCTYPE_DCT)
    return {EINVAL, "dc_type is neither DCI nor DCT"};
  if (create_flags_of(own) == scatter) return {EINVAL, "scatter to CQE is both asked for and off"};
  if (const std::uint32_t others = create_flags_of(own) & ~scatter)
    return {EOPNOTSUPP, fmt::format("create_flags {:#x} is not simulated", others)};
  if (has(MLX5DV_QP_INIT_ATTR_MASK_DCI_STREAMS))
    return {EOPNOTSUPP, "DCI streams are not simulated"};
  if (has(MLX5DV_QP_INIT_ATTR_MASK_SEND_OPS_FLAGS) && own.send_ops_flags != 0)
    return {EOPNOTSUPP, "mlx5's own send operations are not simulated"};
  return {};
}

}  // namespace verbsim::mlx5
