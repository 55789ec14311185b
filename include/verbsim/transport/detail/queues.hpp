#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>
#include <verbsim/transport/detail/protocol.hpp>
#include <verbsim/transport/memlock_fit.hpp>
#include <verbsim/transport/negotiation.hpp>
#include <verbsim/transport/options.hpp>
#include <verbsim/verbs.hpp>

namespace verbsim::transport::detail {

// Unless a depth is given, it is the usual one, or what fits the budget.
inline constexpr std::uint64_t usual_depth = 32;
inline constexpr std::uint64_t buffer_budget = 16 * MiB;

/// `first`, and then the other types from the most reliable down, less those in `refused`.
inline std::vector<ibv_qp_type> types_to_try(ibv_qp_type first, std::uint32_t refused) {
  std::vector<ibv_qp_type> types;
  for (const ibv_qp_type type : {first, IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}) {
    if ((refused & type_bit(type)) == 0) types.push_back(type);
    refused |= type_bit(type);
  }
  return types;
}

/// Everything that an endpoint pins. All of it is made at the start, so that what fits then, fits.
///
/// Each peer has `depth` send buffers and one for control frames, and twice `depth` receive
/// buffers: for its data, and for the acknowledgements of ours.
class Queues {
 public:
  static std::unique_ptr<Queues> make(const Device& device, const EndpointOptions& options,
                                      Journal& journal) {
    const Footprint wanted = plan(device, options, journal);
    // A failed attempt's changes are not worth reporting, but its refusals are.
    auto actions_before = journal.actions;
    const auto build = [&](const Footprint& sizes) {
      journal.actions = actions_before;
      return std::make_unique<Queues>(device, options, sizes, journal);
    };
    // Other processes may soon give back the objects or descriptors that have run out.
    for (Backoff backoff{options.backoff};;) {
      try {
        return options.recovery.fit_memlock ? fit_to_memlock(wanted, journal, build)
                                            : build(wanted);
      } catch (const Error& refusal) {
        const bool may_pass =
            options.recovery.reconnect && kind_of(refusal) == Kind::resource_limit;
        const auto retry_at = may_pass ? backoff.failed(device.now()) : std::nullopt;
        if (!retry_at) throw;
        journal.evidence.add(refusal);
        device.sleep_for(*retry_at - device.now());
        journal.did("waited for the adapter to have room");
        actions_before = journal.actions;
      }
    }
  }

  /// After an overrun. The SRQ goes too, since nothing says which of its buffers were used.
  void replace_cq(const Device& device) {
    cq = CompletionQueue{device, cq.capacity()};
    if (srq) srq.emplace(pd, static_cast<std::uint32_t>(receive_count));
  }

  /// On another context, once no QP is left. The frames that await their acknowledgement move too.
  /// After a failure there are no buffers until a later call succeeds.
  void move_to(const Device& device) {
    // The old ones go first, since both may not fit in memlock.
    if (region_)
      saved_frames_.assign(region_->bytes().data(), region_->bytes().data() + receives_start());
    region_.reset();
    srq.reset();
    cq = CompletionQueue{device, 1};
    pd = ProtectionDomain{device};
    cq = CompletionQueue{device, cq_entries_};
    if (qp_options.srq != nullptr) srq.emplace(pd, static_cast<std::uint32_t>(receive_count));
    region_.emplace(pd, receives_start() + receive_count * receive_stride());
    std::ranges::copy(std::exchange(saved_frames_, {}), region_->bytes().data());
  }

  Queues(const Device& device, const EndpointOptions& options, const Footprint& sizes,
         Journal& journal)
      : pd(device),
        cq(device, static_cast<int>(sizes.cq_entries)),
        qp_type(options.qp_type),
        depth(sizes.depth),
        send_size(std::min(options.message_size, sizes.buffer_size)),
        receive_size(std::min(options.receive_size, sizes.buffer_size)),
        peers_(options.peers.size()),
        cq_entries_(static_cast<int>(sizes.cq_entries)) {
    if (options.shared_receive_queue || qp_type == qp_type_dc) make_srq(device, options, journal);
    qp_options = {
        .capacity = {depth + 1, 2 * depth, options.sges, options.sges, options.inline_bytes},
        .srq = srq ? &*srq : nullptr};
    while (first_qps.size() < peers_) {
      first_qps.push_back(options.recovery.negotiate
                              ? negotiate(journal)
                              : make_queue_pair(pd, cq, qp_type, qp_options));
    }
    receive_count =
        srq ? std::min<std::uint64_t>(srq->depth(), peers_ * 2 * depth) : peers_ * 2 * depth;
    region_.emplace(pd, receives_start() + receive_count * receive_stride());
  }

  [[nodiscard]] Slice control_buffer(std::size_t peer) const {
    return region_->slice(peer * header_size, header_size);
  }

  [[nodiscard]] Slice send_buffer(std::size_t peer, std::uint64_t slot, std::size_t payload) const {
    return region_->slice(peers_ * header_size + (peer * depth + slot) * send_stride(),
                          header_size + payload);
  }

  [[nodiscard]] Receive receive(std::uint64_t slot, ibv_qp_type type) const {
    const std::uint64_t length = (type == IBV_QPT_UD ? grh_size : 0) + header_size + receive_size;
    return {region_->slice(receives_start() + slot * receive_stride(), length),
            RequestId{RequestId::Use::receive, slot}.packed()};
  }

  [[nodiscard]] std::span<const std::byte> received(std::uint64_t slot, std::size_t length) const {
    return region_->bytes().subspan(receives_start() + slot * receive_stride(), length);
  }

 private:
  // Declared first so as to be deregistered last.
  std::optional<Region<>> region_;

 public:
  ProtectionDomain pd;
  CompletionQueue cq;
  std::optional<SharedReceiveQueue> srq;
  std::vector<LinkQp> first_qps;
  QpOptions qp_options;
  ibv_qp_type qp_type;
  std::uint32_t refused_types = 0;
  std::uint32_t depth;
  std::uint64_t send_size;
  std::uint64_t receive_size;
  std::uint64_t receive_count = 0;

 private:
  static Footprint plan(const Device& device, const EndpointOptions& options, Journal& journal) {
    const std::uint64_t peers = options.peers.size();
    const std::uint64_t buffer = std::max(options.message_size, options.receive_size);
    // At most: the data frames, as many again for the control frame, and the receives.
    const std::uint64_t per_depth = 4 * peers;
    const auto most_entries = static_cast<std::uint64_t>(device.limits().max_cqe);
    std::uint64_t entries = options.cq_entries;
    if (entries > most_entries && options.recovery.negotiate)
      entries = refused_cq(device, entries, journal);
    std::uint64_t depth = options.depth;
    if (depth == 0) {
      const std::uint64_t by_cq = (entries != 0 ? entries : most_entries) / per_depth;
      depth = std::clamp<std::uint64_t>(std::min(by_cq, buffer_budget / (peers * buffer)), 1,
                                        usual_depth);
    }
    const std::uint64_t needed = std::min(depth * per_depth, most_entries);
    if (entries != 0 && entries < needed && options.recovery.negotiate) {
      journal.did(fmt::format("raised CQ entries from {} to {}, which the queues can fill", entries,
                              needed));
      entries = needed;
    }
    if (entries == 0) entries = needed;
    if (options.recovery.negotiate && depth * per_depth > entries && depth > 1) {
      const std::uint64_t fitting = std::max<std::uint64_t>(entries / per_depth, 1);
      journal.did(
          fmt::format("lowered the queue depth from {} to {}, to suit the CQ", depth, fitting));
      depth = fitting;
    }
    return {static_cast<std::uint32_t>(entries), static_cast<std::uint32_t>(depth), buffer,
            static_cast<std::uint32_t>(per_depth)};
  }

  static std::uint64_t refused_cq(const Device& device, std::uint64_t entries, Journal& journal) {
    try {
      const CompletionQueue trial{device, static_cast<int>(entries)};
      return entries;
    } catch (const Error& refusal) {
      journal.evidence.add(refusal);
      journal.did(
          fmt::format("lowered CQ entries from {} to {}", entries, device.limits().max_cqe));
      return static_cast<std::uint64_t>(device.limits().max_cqe);
    }
  }

  void make_srq(const Device& device, const EndpointOptions& options, Journal& journal) {
    const auto most = static_cast<std::uint64_t>(std::max(device.limits().max_srq_wr, 1));
    try {
      srq.emplace(pd, static_cast<std::uint32_t>(std::min(peers_ * 2 * depth, most)));
    } catch (const Error& refusal) {
      if (!options.recovery.negotiate || kind_of(refusal) != Kind::unsupported_qp) throw;
      journal.evidence.add(refusal);
      journal.did("gave each QP its own receive queue in place of the SRQ");
    }
  }

  /// Each QP starts from what the one before it settled on.
  LinkQp negotiate(Journal& journal) {
    const auto types = types_to_try(qp_type, refused_types);
    Settled result = negotiate_type(pd, cq, types, qp_options, journal);
    for (auto type = types.begin(); *type != result.type; ++type) refused_types |= type_bit(*type);
    qp_type = result.type;
    qp_options.capacity = result.accepted;
    depth =
        std::max(1U, std::min({depth, result.accepted.sends - 1, result.accepted.receives / 2}));
    return std::move(result.qp);
  }

  [[nodiscard]] std::uint64_t send_stride() const { return header_size + send_size; }
  [[nodiscard]] std::uint64_t receive_stride() const {
    return grh_size + header_size + receive_size;
  }
  [[nodiscard]] std::uint64_t receives_start() const {
    return peers_ * (header_size + depth * send_stride());
  }

  std::uint64_t peers_;
  int cq_entries_;
  std::vector<std::byte> saved_frames_;
};

}  // namespace verbsim::transport::detail
