#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/completions.hpp>
#include <verbsim/device/opcodes.hpp>

// What every requester does with a send WQE: it checks the WQE, and fetches its bytes.
namespace verbsim::detail::sim {

inline std::optional<Failure> check_wqe(const Profile& profile, const Qp& qp,
                                        const SendWqe& request) {
  if (request.defect != nullptr) {
    return Failure{
        .status = IBV_WC_LOC_QP_OP_ERR,
        .reason = request.defect,
        .vendor_error = is_raw(request.wr) ? std::optional{malformed_wqe} : std::nullopt};
  }
  if (request.wr.opcode == no_operation) return std::nullopt;
  if (Refusal no = check_opcode(profile, qp.transport, request.wr.opcode))
    return Failure{IBV_WC_LOC_QP_OP_ERR, std::move(no.reason)};
  return std::nullopt;
}

/// For a raw WQE that has both inline segments and others.
inline Violation gather_mixed(AdapterState& adapter, Reach reach, const SendWqe& request,
                              std::uint64_t offset, std::uint64_t length,
                              std::span<const std::byte>& payload) {
  std::vector<std::byte>& joined = adapter.mixed_payload;
  joined.clear();
  std::span inlined{request.inlined};
  for (const ibv_sge& sge : request.sges.view()) {
    const std::uint64_t skipped = std::min<std::uint64_t>(offset, sge.length);
    const std::uint64_t taken = std::min(length - joined.size(), sge.length - skipped);
    offset -= skipped;
    std::span<const std::byte> piece;
    if (sge.lkey == inline_key) {
      piece = inlined.subspan(skipped, taken);
      inlined = inlined.subspan(sge.length);
    } else if (Violation violation =
                   adapter.memory.gather(reach, {&sge, 1}, skipped, taken, piece)) {
      return violation;
    }
    joined.resize(joined.size() + taken);
    dma_copy(std::span{joined}.last(taken), piece.data());
  }
  payload = joined;
  return {};
}

/// Reads the buffer anew for every transmission, as hardware does.
inline std::optional<Failure> gather(AdapterState& adapter, const Qp& qp, const SendWqe& request,
                                     std::uint64_t offset, std::uint64_t length,
                                     std::span<const std::byte>& payload) {
  if ((request.wr.send_flags & IBV_SEND_INLINE) != 0) {
    payload = std::span{request.inlined}.subspan(offset, length);
    return std::nullopt;
  }
  const bool writes = completion_opcode(request.wr.opcode) == IBV_WC_RDMA_WRITE;
  const Reach reach = adapter.reach(qp, writes ? IBV_ODP_SUPPORT_WRITE : IBV_ODP_SUPPORT_SEND);
  Violation violation =
      is_raw(request.wr) && !request.inlined.empty()
          ? gather_mixed(adapter, reach, request, offset, length, payload)
          : adapter.memory.gather(reach, request.sges.view(), offset, length, payload);
  if (!violation) return std::nullopt;
  return Failure{violation.out_of_range ? IBV_WC_LOC_PROT_ERR : adapter.profile.bad_send_key,
                 std::move(violation.reason)};
}

}  // namespace verbsim::detail::sim
