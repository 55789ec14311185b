#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

namespace verbsim {
namespace detail {

// Each table is indexed by the value of the verbs enumerator.
inline constexpr auto status_names = std::to_array<std::string_view>({"SUCCESS",
                                                                      "LOC_LEN_ERR",
                                                                      "LOC_QP_OP_ERR",
                                                                      "LOC_EEC_OP_ERR",
                                                                      "LOC_PROT_ERR",
                                                                      "WR_FLUSH_ERR",
                                                                      "MW_BIND_ERR",
                                                                      "BAD_RESP_ERR",
                                                                      "LOC_ACCESS_ERR",
                                                                      "REM_INV_REQ_ERR",
                                                                      "REM_ACCESS_ERR",
                                                                      "REM_OP_ERR",
                                                                      "RETRY_EXC_ERR",
                                                                      "RNR_RETRY_EXC_ERR",
                                                                      "LOC_RDD_VIOL_ERR",
                                                                      "REM_INV_RD_REQ_ERR",
                                                                      "REM_ABORT_ERR",
                                                                      "INV_EECN_ERR",
                                                                      "INV_EEC_STATE_ERR",
                                                                      "FATAL_ERR",
                                                                      "RESP_TIMEOUT_ERR",
                                                                      "GENERAL_ERR",
                                                                      "TM_ERR",
                                                                      "TM_RNDV_INCOMPLETE"});

inline constexpr auto event_names = std::to_array<std::string_view>({"CQ_ERR",
                                                                     "QP_FATAL",
                                                                     "QP_REQ_ERR",
                                                                     "QP_ACCESS_ERR",
                                                                     "COMM_EST",
                                                                     "SQ_DRAINED",
                                                                     "PATH_MIG",
                                                                     "PATH_MIG_ERR",
                                                                     "DEVICE_FATAL",
                                                                     "PORT_ACTIVE",
                                                                     "PORT_ERR",
                                                                     "LID_CHANGE",
                                                                     "PKEY_CHANGE",
                                                                     "SM_CHANGE",
                                                                     "SRQ_ERR",
                                                                     "SRQ_LIMIT_REACHED",
                                                                     "QP_LAST_WQE_REACHED",
                                                                     "CLIENT_REREGISTER",
                                                                     "GID_CHANGE",
                                                                     "WQ_FATAL"});

inline constexpr auto cm_event_names = std::to_array<std::string_view>(
    {"ADDR_RESOLVED", "ADDR_ERROR", "ROUTE_RESOLVED", "ROUTE_ERROR", "CONNECT_REQUEST",
     "CONNECT_RESPONSE", "CONNECT_ERROR", "UNREACHABLE", "REJECTED", "ESTABLISHED", "DISCONNECTED",
     "DEVICE_REMOVAL", "MULTICAST_JOIN", "MULTICAST_ERROR", "ADDR_CHANGE", "TIMEWAIT_EXIT"});

inline constexpr auto state_names =
    std::to_array<std::string_view>({"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"});

inline constexpr auto opcode_names = std::to_array<std::string_view>(
    {"RDMA_WRITE", "RDMA_WRITE_WITH_IMM", "SEND", "SEND_WITH_IMM", "RDMA_READ",
     "ATOMIC_CMP_AND_SWP", "ATOMIC_FETCH_AND_ADD", "LOCAL_INV", "BIND_MW", "SEND_WITH_INV", "TSO"});

constexpr std::string_view name_at(std::span<const std::string_view> names, std::size_t index) {
  return index < names.size() ? names[index] : "UNKNOWN";
}

inline std::string errno_name(int code) {
  const char* known = strerrorname_np(code);
  return known != nullptr ? known : fmt::format("errno {}", code);
}

constexpr bool concerns_a_qp(ibv_event_type type) {
  return (type >= IBV_EVENT_QP_FATAL && type <= IBV_EVENT_PATH_MIG_ERR) ||
         type == IBV_EVENT_QP_LAST_WQE_REACHED;
}

}  // namespace detail

/// The enumerator's name without `IBV_WC_`.
constexpr std::string_view name(ibv_wc_status status) {
  return detail::name_at(detail::status_names, status);
}
/// The enumerator's name without `IBV_EVENT_`.
constexpr std::string_view name(ibv_event_type event) {
  return detail::name_at(detail::event_names, event);
}
/// The enumerator's name without `IBV_QPS_`.
constexpr std::string_view name(ibv_qp_state state) {
  return detail::name_at(detail::state_names, state);
}
/// The enumerator's name without `IBV_WR_`.
constexpr std::string_view name(ibv_wr_opcode opcode) {
  return detail::name_at(detail::opcode_names, opcode);
}
/// Verbs has the one type IBV_QPT_DRIVER for both. Rules and endpoints tell them apart by these.
inline constexpr auto qp_type_dc = static_cast<ibv_qp_type>(16);
/// SRD, in the same way.
inline constexpr auto qp_type_srd = static_cast<ibv_qp_type>(17);

/// The enumerator's name without `IBV_QPT_`, or "DC" or "SRD".
constexpr std::string_view name(ibv_qp_type type) {
  if (type == qp_type_dc) return "DC";
  if (type == qp_type_srd) return "SRD";
  switch (type) {
    case IBV_QPT_RC: return "RC";
    case IBV_QPT_UC: return "UC";
    case IBV_QPT_UD: return "UD";
    case IBV_QPT_RAW_PACKET: return "RAW_PACKET";
    case IBV_QPT_XRC_SEND: return "XRC_SEND";
    case IBV_QPT_XRC_RECV: return "XRC_RECV";
    case IBV_QPT_DRIVER: return "DRIVER";
    default: return "UNKNOWN";
  }
}

}  // namespace verbsim
