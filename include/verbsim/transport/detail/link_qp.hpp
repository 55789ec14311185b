#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <variant>
#include <verbsim/verbs/detail/driver_queue_pair.hpp>

namespace verbsim::transport::detail {

/// An SRD QP, or a DC initiator with a target for what comes back.
struct DriverQps {
  static constexpr std::uint64_t access_key = 0x76'65'72'62;

  verbsim::detail::DriverQueuePair sender;
  std::optional<verbsim::detail::DriverQueuePair> target;

  [[nodiscard]] QpAddress address() const { return target ? target->address() : sender.address(); }
};

using LinkQp = std::variant<QueuePair<Rc>, QueuePair<Uc>, QueuePair<Ud>, DriverQps>;

inline DriverQps make_dc(const ProtectionDomain& pd, const CompletionQueue& cq, QpOptions options) {
  using verbsim::detail::Transport;
  if (options.srq == nullptr)
    throw Error{{.call = "ibv_create_qp", .code = EOPNOTSUPP, .request = "DC, with no SRQ"}};
  verbsim::detail::DriverQueuePair target{pd, cq, options, {Transport::dct, DriverQps::access_key}};
  options.srq = nullptr;
  return {{pd, cq, options, {Transport::dci}}, std::move(target)};
}

inline LinkQp make_queue_pair(const ProtectionDomain& pd, const CompletionQueue& cq,
                              ibv_qp_type type, const QpOptions& options) {
  if (type == qp_type_dc) return make_dc(pd, cq, options);
  if (type == qp_type_srd)
    return DriverQps{{pd, cq, options, {verbsim::detail::Transport::srd}}, {}};
  switch (type) {
    case IBV_QPT_RC: return QueuePair<Rc>{pd, cq, options};
    case IBV_QPT_UC: return QueuePair<Uc>{pd, cq, options};
    case IBV_QPT_UD: return QueuePair<Ud>{pd, cq, options};
    default: throw std::invalid_argument("the QP type must be RC, UC, UD, DC or SRD");
  }
}

/// A successful send has then arrived, and so has every one before it.
constexpr bool is_reliable_and_ordered(ibv_qp_type type) {
  return type == IBV_QPT_RC || type == qp_type_dc;
}

}  // namespace verbsim::transport::detail
