#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace verbsim::detail {

/// EFA's own completion statuses, which it gives as `vendor_err`.
enum class SrdStatus : std::uint8_t {
  ok = 0,
  flushed = 1,
  unsupported_operation = 3,
  invalid_lkey = 5,
  bad_length = 6,
  remote_bad_address = 7,
  remote_bad_destination = 9,
  remote_not_ready = 10,
  remote_bad_length = 11,
  remote_bad_status = 12,
  unresponsive = 13,
  remote_unknown_peer = 14,
  unreachable = 15,
};

struct SrdStatusRow {
  SrdStatus own;
  ibv_wc_status status;  // What the provider makes of it.
  std::string_view meaning;
};

inline constexpr auto srd_status_table = std::to_array<SrdStatusRow>({
    {SrdStatus::remote_bad_status, IBV_WC_BAD_RESP_ERR, "the peer could not take the message"},
    {SrdStatus::ok, IBV_WC_SUCCESS, ""},
    {SrdStatus::flushed, IBV_WC_WR_FLUSH_ERR, ""},
    {SrdStatus::unsupported_operation, IBV_WC_LOC_QP_OP_ERR, ""},
    {SrdStatus::invalid_lkey, IBV_WC_LOC_PROT_ERR, ""},
    {SrdStatus::bad_length, IBV_WC_LOC_LEN_ERR, ""},
    {SrdStatus::remote_bad_address, IBV_WC_REM_ACCESS_ERR, "the peer denied the rkey or address"},
    {SrdStatus::remote_bad_destination, IBV_WC_REM_INV_RD_REQ_ERR,
     "the peer's QP is gone, is not ready, or has another Q_Key"},
    {SrdStatus::remote_not_ready, IBV_WC_RNR_RETRY_EXC_ERR, "the peer had no receive posted"},
    {SrdStatus::remote_bad_length, IBV_WC_REM_INV_REQ_ERR, "the peer's receive is too short"},
    {SrdStatus::unresponsive, IBV_WC_RESP_TIMEOUT_ERR, "the peer has stopped answering"},
    {SrdStatus::remote_unknown_peer, IBV_WC_REM_OP_ERR,
     "a read or write needs the peer to have an address handle for this port"},
    {SrdStatus::unreachable, IBV_WC_RESP_TIMEOUT_ERR, "the peer has never answered"},
});

/// What is in no row counts as the first.
template <class Value>
constexpr const SrdStatusRow& srd_row(Value value, Value SrdStatusRow::* column) {
  const auto* row = std::ranges::find(srd_status_table, value, column);
  return row != srd_status_table.end() ? *row : srd_status_table.front();
}

constexpr SrdStatus srd_status_for(ibv_wc_status status) {
  return srd_row(status, &SrdStatusRow::status).own;
}

}  // namespace verbsim::detail
