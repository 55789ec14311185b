#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <array>
#include <bit>
#include <cerrno>
#include <optional>
#include <string_view>
#include <verbsim/core/names.hpp>
#include <verbsim/profile/detail/admission.hpp>

// Which attributes each QP state transition needs and allows, as Linux enforces for every driver.
namespace verbsim::detail::sim {

struct AttributeRule {
  int required = 0;
  int optional = 0;
};

/// The attributes of the transitions that every connected transport has, for one type of QP.
struct TypeAttributes {
  int to_receive = 0;
  int to_send = 0;
  int while_sending = 0;
  int while_drained = 0;
};

constexpr TypeAttributes attributes_of(Transport transport) {
  constexpr int responding = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int retrying =
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  switch (transport) {
    case Transport::rc:
      return {responding, retrying, IBV_QP_MIN_RNR_TIMER, IBV_QP_PORT | responding | retrying};
    case Transport::xrc_send: return {0, retrying, 0, IBV_QP_PORT | retrying};
    case Transport::xrc_recv:
      return {responding, IBV_QP_TIMEOUT, IBV_QP_MIN_RNR_TIMER,
              IBV_QP_PORT | responding | IBV_QP_TIMEOUT};
    default: return {};
  }
}

/// Linux overlooks the attributes of the half that an XRC QP lacks.
constexpr int without_ignored(Transport transport, int mask) {
  if (transport == Transport::xrc_send)
    return mask & ~(IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  if (transport == Transport::xrc_recv)
    return mask & ~(IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY);
  return mask;
}

/// mlx5 has a table of its own for DC.
inline std::optional<AttributeRule> dci_rule(ibv_qp_state from, ibv_qp_state to) {
  const auto is = [&](ibv_qp_state start, ibv_qp_state end) { return from == start && to == end; };
  constexpr int identity = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
    return AttributeRule{IBV_QP_STATE};
  if (is(IBV_QPS_RESET, IBV_QPS_INIT)) return AttributeRule{identity};
  if (is(IBV_QPS_INIT, IBV_QPS_INIT)) return AttributeRule{IBV_QP_STATE, identity};
  if (is(IBV_QPS_INIT, IBV_QPS_RTR))
    return AttributeRule{IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV};
  if (is(IBV_QPS_RTR, IBV_QPS_RTS)) {
    return AttributeRule{IBV_QP_SQ_PSN | attributes_of(Transport::rc).to_send,
                         IBV_QP_MIN_RNR_TIMER};
  }
  if (is(IBV_QPS_RTS, IBV_QPS_RTS)) return AttributeRule{IBV_QP_STATE, IBV_QP_MIN_RNR_TIMER};
  return std::nullopt;
}

/// A DCT stays in RTR until it is destroyed.
inline std::optional<AttributeRule> dct_rule(ibv_qp_state from, ibv_qp_state to) {
  if (from == IBV_QPS_RESET && to == IBV_QPS_INIT)
    return AttributeRule{IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS};
  if (from == IBV_QPS_INIT && to == IBV_QPS_RTR)
    return AttributeRule{IBV_QP_MIN_RNR_TIMER | IBV_QP_AV | IBV_QP_PATH_MTU};
  return std::nullopt;
}

inline std::optional<AttributeRule> transition_rule(Transport transport, ibv_qp_state from,
                                                    ibv_qp_state to) {
  const auto is = [&](ibv_qp_state start, ibv_qp_state end) { return from == start && to == end; };
  if (transport == Transport::dci) return dci_rule(from, to);
  if (transport == Transport::dct) return dct_rule(from, to);
  const TransportTraits& traits = traits_of(transport);
  const auto connected = [&](int mask) { return traits.connected ? mask : 0; };
  const TypeAttributes own = attributes_of(transport);
  const int permission = traits.datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
  const int identity = IBV_QP_PKEY_INDEX | IBV_QP_PORT | permission;
  const int migration = connected(IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
  const int while_sending = IBV_QP_CUR_STATE | permission | migration | own.while_sending;

  if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET)) return AttributeRule{};
  if (is(IBV_QPS_RESET, IBV_QPS_INIT)) return AttributeRule{.required = identity};
  if (is(IBV_QPS_INIT, IBV_QPS_INIT)) return AttributeRule{.optional = identity};
  if (is(IBV_QPS_INIT, IBV_QPS_RTR)) {
    return AttributeRule{
        connected(IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) | own.to_receive,
        IBV_QP_PKEY_INDEX | permission | connected(IBV_QP_ALT_PATH)};
  }
  if (is(IBV_QPS_RTR, IBV_QPS_RTS)) {
    return AttributeRule{IBV_QP_SQ_PSN | own.to_send,
                         while_sending | (transport == Transport::srd ? IBV_QP_RNR_RETRY : 0)};
  }
  if (is(IBV_QPS_RTS, IBV_QPS_RTS) || is(IBV_QPS_SQD, IBV_QPS_RTS))
    return AttributeRule{.optional = while_sending};
  if (is(IBV_QPS_RTS, IBV_QPS_SQD)) return AttributeRule{.optional = IBV_QP_EN_SQD_ASYNC_NOTIFY};
  if (is(IBV_QPS_SQD, IBV_QPS_SQD)) {
    return AttributeRule{.optional = IBV_QP_PKEY_INDEX | permission | migration |
                                     connected(IBV_QP_AV) | own.while_drained};
  }
  if (is(IBV_QPS_SQE, IBV_QPS_RTS)) return AttributeRule{.optional = IBV_QP_CUR_STATE | permission};
  return std::nullopt;
}

inline std::string attribute_names(int mask) {
  constexpr auto by_bit = std::to_array<std::string_view>({"STATE",
                                                           "CUR_STATE",
                                                           "EN_SQD_ASYNC_NOTIFY",
                                                           "ACCESS_FLAGS",
                                                           "PKEY_INDEX",
                                                           "PORT",
                                                           "QKEY",
                                                           "AV",
                                                           "PATH_MTU",
                                                           "TIMEOUT",
                                                           "RETRY_CNT",
                                                           "RNR_RETRY",
                                                           "RQ_PSN",
                                                           "MAX_QP_RD_ATOMIC",
                                                           "ALT_PATH",
                                                           "MIN_RNR_TIMER",
                                                           "SQ_PSN",
                                                           "MAX_DEST_RD_ATOMIC",
                                                           "PATH_MIG_STATE",
                                                           "CAP",
                                                           "DEST_QPN"});
  std::string text;
  for (auto bits = static_cast<unsigned>(mask); bits != 0; bits &= bits - 1) {
    text += fmt::format("{}IBV_QP_{}", text.empty() ? "" : ", ",
                        name_at(by_bit, static_cast<std::size_t>(std::countr_zero(bits))));
  }
  return text;
}

inline Refusal check_transition(Transport transport, ibv_qp_state from, ibv_qp_state to, int mask) {
  const auto rule = transition_rule(transport, from, to);
  if (!rule) return {EINVAL, "there is no such transition"};
  if (const int missing = rule->required & ~mask) {
    return {EINVAL, "the mask lacks " + attribute_names(missing)};
  }
  if (const int extra = mask & ~(rule->required | rule->optional | IBV_QP_STATE)) {
    return {EINVAL, fmt::format("{} does not take {} here", traits_of(transport).name,
                                attribute_names(extra))};
  }
  return {};
}

}  // namespace verbsim::detail::sim
