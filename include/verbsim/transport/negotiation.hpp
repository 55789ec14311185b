#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <verbsim/diagnose/diagnosis.hpp>
#include <verbsim/transport/detail/link_qp.hpp>
#include <verbsim/transport/journal.hpp>
#include <verbsim/verbs/queue_pair.hpp>

namespace verbsim::transport {

/// A QP whose type is known only at run time.
using AnyQueuePair = std::variant<QueuePair<Rc>, QueuePair<Uc>, QueuePair<Ud>>;

/// What `negotiate_queue_pair` has settled on.
struct Negotiated {
  AnyQueuePair qp;   ///< In RESET.
  ibv_qp_type type;  ///< That of `qp`.
  /// What to ask for next time. The adapter may have granted more.
  QpCapacity accepted;
};

namespace detail {

/// As Negotiated, with the types that only an endpoint uses.
struct Settled {
  LinkQp qp;
  ibv_qp_type type;
  QpCapacity accepted;
};

struct Dimension {
  std::uint32_t QpCapacity::* field;
  std::uint32_t least;
  std::string_view name;
};

/// Depth is settled first: a program can do without SGEs and inline data more easily.
inline constexpr auto dimensions =
    std::to_array<Dimension>({{&QpCapacity::sends, 1, "queued sends"},
                              {&QpCapacity::receives, 1, "queued receives"},
                              {&QpCapacity::send_sges, 1, "send SGEs"},
                              {&QpCapacity::receive_sges, 1, "receive SGEs"},
                              {&QpCapacity::inline_bytes, 0, "inline bytes"}});

/// Advertised limits mislead and the inline limit is not advertised, so this finds them by trying.
template <class Accepts>
QpCapacity search_downward(const QpCapacity& wanted, Accepts accepts) {
  QpCapacity best;
  for (const Dimension& dimension : dimensions) {
    best.*dimension.field = std::min(wanted.*dimension.field, dimension.least);
  }
  for (const Dimension& dimension : dimensions) {
    std::uint32_t& good = best.*dimension.field;
    std::uint32_t most = wanted.*dimension.field;
    for (QpCapacity trial = best; good < most;) {
      trial.*dimension.field = most - (most - good) / 2;
      if (accepts(trial)) {
        good = trial.*dimension.field;
      } else {
        most = trial.*dimension.field - 1;
      }
    }
  }
  return best;
}

inline Settled negotiate_capacity(const ProtectionDomain& pd, const CompletionQueue& cq,
                                  ibv_qp_type type, QpOptions options, Journal& journal) {
  const QpCapacity wanted = options.capacity;
  const auto attempt = [&](const QpCapacity& capacity) {
    options.capacity = capacity;
    return Settled{make_queue_pair(pd, cq, type, options), type, capacity};
  };
  try {
    return attempt(wanted);
  } catch (const Error& refusal) {
    if (refusal.code() != EINVAL) throw;
    journal.evidence.add(refusal);
  }
  Settled result = attempt(search_downward(wanted, [&](const QpCapacity& capacity) {
    try {
      attempt(capacity);
      return true;
    } catch (const Error& refusal) {
      if (refusal.code() != EINVAL) throw;
      return false;
    }
  }));
  for (const Dimension& dimension : dimensions) {
    if (result.accepted.*dimension.field == wanted.*dimension.field) continue;
    journal.did(fmt::format("lowered {} from {} to {}", dimension.name, wanted.*dimension.field,
                            result.accepted.*dimension.field));
  }
  return result;
}

inline Settled negotiate_type(const ProtectionDomain& pd, const CompletionQueue& cq,
                              std::span<const ibv_qp_type> types, const QpOptions& options,
                              Journal& journal) {
  for (std::size_t i = 0; i < types.size(); ++i) {
    try {
      Settled result = negotiate_capacity(pd, cq, types[i], options, journal);
      if (i > 0)
        journal.did(fmt::format("fell back from {} to {}", name(types[0]), name(types[i])));
      return result;
    } catch (const Error& refusal) {
      if (kind_of(refusal) != Kind::unsupported_qp || i + 1 == types.size()) throw;
      journal.evidence.add(refusal);
    }
  }
  throw std::invalid_argument("there is no QP type to try");
}

}  // namespace detail

/// The first of `types` that the adapter has, with as much of the wanted capacity as it takes.
/// Refusals and changes go in `journal`. Throws the last refusal if no type will do.
inline Negotiated negotiate_queue_pair(const ProtectionDomain& pd, const CompletionQueue& cq,
                                       std::span<const ibv_qp_type> types, const QpOptions& options,
                                       Journal& journal) {
  detail::Settled settled = detail::negotiate_type(pd, cq, types, options, journal);
  const auto narrow = []<class Qp>(Qp& qp) -> AnyQueuePair {
    if constexpr (std::is_same_v<Qp, detail::DriverQps>) {
      throw std::invalid_argument("the QP type must be RC, UC or UD");
    } else {
      return std::move(qp);
    }
  };
  return {std::visit(narrow, settled.qp), settled.type, settled.accepted};
}

}  // namespace verbsim::transport
