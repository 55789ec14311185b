#pragma once

#include <fmt/format.h>
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/check/detail/cq_budget.hpp>
#include <verbsim/check/detail/region_watch.hpp>
#include <verbsim/core/detail/transports.hpp>

namespace verbsim::detail {

/// One context's requests, from their posting until the program can know that they have finished.
///
/// It knows that of a send when it polls its completion or a later one's. It may also know it from
/// the peer's reply, or by being the peer. So polling a receive settles the sends of both ends.
class RequestWatch {
  struct Pair;

 public:
  /// Whether a QP is in a state to carry out requests.
  using IsLive = std::function<bool(ibv_qp*)>;

  RequestWatch(Inventory& inventory, RegionWatch& regions, IsLive is_live)
      : inventory_(inventory), regions_(regions), is_live_(std::move(is_live)) {}

  CqBudget& budget(const ibv_cq* cq) { return budgets_[cq]; }
  void remove(const ibv_cq* cq) { budgets_.erase(cq); }
  /// When the context closes or the process ends.
  void conclude() {
    for (const auto& [cq, budget] : budgets_) budget.check(inventory_, cq);
    for (auto& [number, pair] : qps_) clear(pair.receives);
    for (auto& [srq, queue] : srqs_) clear(queue.receives);
  }

  /// `xrc_cq` is null for a plain SRQ.
  void add(const ibv_srq* srq, std::uint32_t depth, const ibv_cq* xrc_cq) {
    srqs_[srq] = {{}, depth, xrc_cq};
    if (xrc_cq != nullptr) budget(xrc_cq).add_receives(srq, depth);
  }
  void remove(const ibv_srq* srq) {
    SharedQueue& queue = srqs_.at(srq);
    clear(queue.receives);
    if (queue.xrc_cq != nullptr) budget(queue.xrc_cq).remove_receives(srq, queue.depth);
    srqs_.erase(srq);
  }

  /// Programs size their CQs by what they asked for, and fill what they were granted.
  void add(ibv_qp* qp, Transport transport, const ibv_qp_init_attr& asked,
           std::uint32_t granted_sends) {
    // A real DCT has no number yet.
    if (transport == Transport::xrc_recv || qp->qp_num == 0) return;
    const TransportTraits& traits = traits_of(transport);
    const bool receives = traits.responds;
    Pair pair{.qp = qp, .asked = asked, .granted_sends = granted_sends, .ordered = traits.ordered};
    if (!traits.requests) pair.asked.cap.max_send_wr = 0;
    if (!receives) pair.asked.recv_cq = nullptr;
    if (!receives) pair.asked.srq = nullptr;
    if (pair.asked.srq != nullptr) pair.asked.cap.max_recv_wr = srqs_.at(asked.srq).depth;
    // A depth of 1 is how programs say that they have no use for a queue.
    for (std::uint32_t* depth : {&pair.asked.cap.max_send_wr, &pair.asked.cap.max_recv_wr}) {
      if (*depth == 1) *depth = 0;
    }
    enter(std::move(pair));
  }
  void enter(Pair given) {
    const std::uint32_t number = given.qp->qp_num;
    const Pair& pair = qps_[number] = std::move(given);
    const ibv_qp_init_attr& asked = pair.asked;
    budget(asked.send_cq).add_sends(asked.cap.max_send_wr, asked.sq_sig_all != 0);
    if (asked.recv_cq != nullptr)
      budget(asked.recv_cq).add_receives(pair.receive_queue(), asked.cap.max_recv_wr);
  }
  void modified(std::uint32_t number, const ibv_qp_attr& attr, int mask) {
    Pair* pair = find(number);
    if (pair == nullptr) return;
    if (pair->asked.srq != nullptr) srqs_.at(pair->asked.srq).ever_served = true;
    if ((mask & IBV_QP_DEST_QPN) != 0) pair->peer = attr.dest_qp_num;
    if ((mask & IBV_QP_STATE) != 0 && attr.qp_state == IBV_QPS_RESET) reset(number);
  }
  void reset(std::uint32_t number) {
    Pair* pair = find(number);
    if (pair == nullptr) return;
    while (!pair->sends.empty()) retire_send(*pair);
    clear(pair->receives);
  }
  std::optional<Pair> remove(std::uint32_t number) {
    reset(number);
    const auto entry = qps_.extract(number);
    if (!entry) return std::nullopt;
    const Pair& pair = entry.mapped();
    budget(pair.asked.send_cq).remove_sends(pair.asked.cap.max_send_wr, pair.asked.sq_sig_all != 0);
    if (pair.asked.recv_cq != nullptr)
      budget(pair.asked.recv_cq).remove_receives(pair.receive_queue(), pair.asked.cap.max_recv_wr);
    return std::move(entry.mapped());
  }

  // A list is noted before the device has it, since another thread may poll it at once. What the
  // device then refuses is taken back.

  void posting(const ibv_qp* qp, const ibv_send_wr& wr) {
    Pair* pair = find(qp->qp_num);
    if (pair == nullptr) return;
    const bool fetches = wr.opcode == IBV_WR_RDMA_READ || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
                         wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
    const bool copied = (wr.send_flags & IBV_SEND_INLINE) != 0 && !fetches;
    Request& request =
        pair->sends.emplace_back(take(wr.wr_id, wr.sg_list, copied ? 0 : wr.num_sge));
    request.signalled = pair->asked.sq_sig_all != 0 || (wr.send_flags & IBV_SEND_SIGNALED) != 0;
    // Behind a fence, the buffer may be what an earlier read is about to fill.
    const bool relays = (wr.send_flags & IBV_SEND_FENCE) != 0 &&
                        std::ranges::any_of(pair->sends, &Request::fetches);
    request.fetches = fetches;
    if (!fetches && !relays && !request.buffers.empty())
      request.digest = regions_.digest(request.buffers);
    ++pair->unsettled;
    count_signalled(*pair, request, 1);
  }
  void posting(const ibv_qp* qp, const ibv_recv_wr& wr) {
    Pair* pair = find(qp->qp_num);
    if (pair == nullptr) return;
    pair->receives.push_back(take(wr.wr_id, wr.sg_list, wr.num_sge));
    if (pair->asked.recv_cq == nullptr || pair->asked.srq != nullptr) return;
    budget(pair->asked.recv_cq).posted_to = true;
    if (pair->asked.cap.max_recv_wr != 0) return;
    // It has a use for it after all.
    budget(pair->asked.recv_cq).remove_receives(qp, 0);
    budget(pair->asked.recv_cq).add_receives(qp, pair->asked.cap.max_recv_wr = 1);
  }
  void posting(const ibv_srq* srq, const ibv_recv_wr& wr) {
    srqs_.at(srq).receives.push_back(take(wr.wr_id, wr.sg_list, wr.num_sge));
  }

  void refused(const ibv_qp* qp, const ibv_send_wr& /*wr*/) {
    Pair* pair = find(qp->qp_num);
    if (pair == nullptr || pair->sends.empty()) return;
    count_signalled(*pair, pair->sends.back(), -1);
    pair->unsettled -= std::min<std::size_t>(pair->unsettled, 1);
    drop_last(pair->sends);
  }
  void refused(const ibv_qp* qp, const ibv_recv_wr& /*wr*/) {
    if (Pair* pair = find(qp->qp_num)) drop_last(pair->receives);
  }
  void refused(const ibv_srq* srq, const ibv_recv_wr& /*wr*/) { drop_last(srqs_.at(srq).receives); }

  void posted_sends(const ibv_qp* qp) {
    Pair* pair = find(qp->qp_num);
    if (pair == nullptr || pair->sends.empty()) return;
    budget(pair->asked.send_cq).posted_to = true;
    check_budgets(*pair);
    if (pair->sends.size() >= pair->granted_sends && pair->signalled == 0 && is_live_(pair->qp)) {
      inventory_.report(Misuse::never_signalled, qp, [&] {
        return fmt::format(
            "has all {} of its send slots taken by unsignalled requests. On mlx5 a slot is freed "
            "only "
            "when a later completion is polled, so it can never drain. Signal one in every {}",
            pair->granted_sends, pair->granted_sends);
      });
    }
    // A device that frees slots by itself has shown that these are done. The margin is for one
    // that gives more room than it says.
    while (pair->sends.size() > 2 * std::size_t{pair->granted_sends} + 1) retire_send(*pair);
  }

  void polled(const ibv_cq* cq, const ibv_wc& wc) {
    Pair* pair = find(wc.qp_num);
    const bool ok = wc.status == IBV_WC_SUCCESS;
    // A failed completion does not say which queue it is from.
    const bool may_be_send =
        pair != nullptr && pair->asked.send_cq == cq && (!ok || (wc.opcode & IBV_WC_RECV) == 0);
    if (may_be_send && (finish_sends(*pair, wc) || ok)) return;
    if (pair != nullptr) {
      Pair* peer = find(pair->peer);
      if (ok && pair->ordered) settle(*pair, pair->sends.size());
      if (ok && peer != nullptr && peer->peer == wc.qp_num) settle(*peer, peer->sends.size());
      finish_receive(receives_of(*pair), wc);
      return;
    }
    for (auto& [srq, queue] : srqs_) {
      if ((queue.xrc_cq == cq || queue.xrc_cq == nullptr) && finish_receive(queue.receives, wc))
        return;
    }
  }

  /// Whether a request of any QP could yet complete there.
  bool awaits_completion(const ibv_cq* cq) {
    return std::ranges::any_of(qps_, [&](auto& entry) {
      Pair& pair = entry.second;
      return (pair.asked.send_cq == cq && pair.signalled != 0) ||
             (pair.asked.recv_cq == cq && !receives_of(pair).empty());
    });
  }

  /// Before a QP is destroyed. Unsignalled sends count only while they still hold a buffer.
  void check_idle(ibv_qp* qp) {
    const Pair* pair = find(qp->qp_num);
    if (pair == nullptr) return;
    check_budgets(*pair);
    const auto count = std::ranges::count_if(pair->sends, [](const Request& send) {
      return send.signalled || (!send.settled && !send.buffers.empty());
    });
    if (count == 0 || !is_live_(qp)) return;
    inventory_.report(Misuse::sends_outstanding, qp, [&] {
      return fmt::format(
          "was destroyed with {} {} outstanding, which may never arrive. Poll for completion "
          "first, or "
          "put the QP in error to give up",
          count, count == 1 ? "send" : "sends");
    });
  }

  /// Before a region is deregistered.
  void check_unused(std::uint32_t key) {
    const RegionWatch::Region* region = regions_.find(key);
    if (region == nullptr || region->users == 0) return;
    const auto check = [&](const Queue& queue, std::string_view noun, const void* owner,
                           auto is_live) {
      const auto user = std::ranges::find_if(queue, [key](const Request& request) {
        return (!request.settled || request.signalled) &&
               std::ranges::count(request.buffers, key, &ibv_sge::lkey) != 0;
      });
      if (user == queue.end() || !is_live()) return;
      inventory_.report(Misuse::buffer_deregistered, region->mr, [&] {
        return fmt::format(
            "was deregistered while {} {} of {} still used it. Poll its completion first, or "
            "destroy "
            "the QP or put it in error",
            noun, user->id, inventory_.describe(owner));
      });
    };
    for (auto& [number, pair] : qps_) {
      const auto is_live = [this, qp = pair.qp] { return is_live_(qp); };
      check(pair.sends, "send", pair.qp, is_live);
      check(receives_of(pair), "receive", pair.qp, is_live);
    }
    // An SRQ whose QPs have come and gone is being torn down.
    for (const auto& [srq, queue] : srqs_)
      check(queue.receives, "receive", srq, [served = queue.ever_served] { return !served; });
  }

 private:
  struct Request {
    std::uint64_t id = 0;
    std::vector<ibv_sge> buffers;
    std::optional<std::size_t> digest{};
    bool signalled = false;
    bool fetches = false;
    bool settled = false;
    /// A change to a send's buffer that is a mistake unless this receive made it.
    std::optional<MisuseReport> doubt{};
  };
  using Queue = std::deque<Request>;

  struct SharedQueue {
    Queue receives;
    std::uint32_t depth = 0;
    const ibv_cq* xrc_cq = nullptr;
    bool ever_served = false;
  };

  struct Pair {
    ibv_qp* qp = nullptr;
    ibv_qp_init_attr asked{};
    std::uint32_t granted_sends = 0;
    bool ordered = true;
    std::uint32_t peer = 0;
    Queue sends{};
    Queue receives{};
    std::size_t unsettled = 0;  // The last so many sends.
    std::int64_t signalled = 0;

    [[nodiscard]] const void* receive_queue() const {
      return asked.srq != nullptr ? static_cast<const void*>(asked.srq) : qp;
    }
  };

  Pair* find(std::uint32_t number) {
    const auto found = qps_.find(number);
    return found != qps_.end() ? &found->second : nullptr;
  }

  Queue& receives_of(Pair& pair) {
    return pair.asked.srq != nullptr ? srqs_.at(pair.asked.srq).receives : pair.receives;
  }

  void check_budgets(const Pair& pair) {
    for (const ibv_cq* cq : {pair.asked.send_cq, pair.asked.recv_cq}) {
      if (cq != nullptr) budget(cq).check(inventory_, cq);
    }
  }

  Request take(std::uint64_t id, const ibv_sge* list, int count) {
    Request request{id, {}};
    for (const ibv_sge& sge : std::span{list, static_cast<std::size_t>(std::max(count, 0))}) {
      RegionWatch::Region* region = sge.length != 0 ? regions_.find(sge.lkey) : nullptr;
      if (region == nullptr) continue;
      regions_.use(*region);
      request.buffers.push_back(sge);
    }
    return request;
  }
  void let_go(const Request& request) {
    if (request.doubt) inventory_.report(*request.doubt);
    for (const ibv_sge& sge : request.buffers) {
      if (RegionWatch::Region* region = regions_.find(sge.lkey))
        region->users -= std::min<std::size_t>(region->users, 1);
    }
  }
  void drop_last(Queue& queue) {
    if (queue.empty()) return;
    let_go(queue.back());
    queue.pop_back();
  }
  void clear(Queue& queue) {
    while (!queue.empty()) drop_last(queue);
  }

  void count_signalled(Pair& pair, const Request& send, int change) {
    if (!send.signalled) return;
    pair.signalled += change;
    budget(pair.asked.send_cq).signalled_sends += static_cast<std::uint64_t>(change);
  }
  void retire_send(Pair& pair) {
    count_signalled(pair, pair.sends.front(), -1);
    let_go(pair.sends.front());
    pair.sends.pop_front();
    pair.unsettled = std::min(pair.unsettled, pair.sends.size());
  }

  bool finish_sends(Pair& pair, const ibv_wc& wc) {
    const bool ok = wc.status == IBV_WC_SUCCESS;
    auto last = std::ranges::find_if(pair.sends, [&](const Request& send) {
      return send.id == wc.wr_id && (send.signalled || !ok);
    });
    if (last == pair.sends.end()) return false;
    // On SRD a completion says nothing of the requests before it.
    if (!pair.ordered) {
      std::rotate(pair.sends.begin(), last, last + 1);
      last = pair.sends.begin();
    }
    const auto count = static_cast<std::size_t>(last - pair.sends.begin()) + 1;
    if (ok) settle(pair, count);
    for (std::size_t i = 0; i < count; ++i) retire_send(pair);
    return true;
  }

  bool finish_receive(Queue& receives, const ibv_wc& wc) {
    const auto found = std::ranges::find(receives, wc.wr_id, &Request::id);
    if (found == receives.end()) return false;
    if (wc.status != IBV_WC_WR_FLUSH_ERR) found->doubt.reset();
    let_go(*found);
    receives.erase(found);
    return true;
  }

  /// The first `count` sends are known to have finished, and until now had to stay as they were.
  void settle(Pair& pair, std::size_t count) {
    for (; pair.sends.size() - pair.unsettled < count; --pair.unsettled) {
      Request& send = pair.sends[pair.sends.size() - pair.unsettled];
      send.settled = true;
      if (!send.digest || regions_.digest(send.buffers).value_or(*send.digest) == *send.digest)
        continue;
      const ibv_mr* region = regions_.find(send.buffers.front().lkey)->mr;
      const auto what = [&] {
        return fmt::format(
            "changed while send {} of {} was using it. The adapter may read the buffer late, or "
            "again "
            "for a retry. Poll the completion first, or send it inline",
            send.id, inventory_.describe(pair.qp));
      };
      if (Request* receive = receive_into(pair, send)) {
        receive->doubt = {Misuse::buffer_changed, inventory_.describe(region) + ' ' + what()};
      } else {
        inventory_.report(Misuse::buffer_changed, region, what);
      }
    }
  }

  /// With one, the change may be the peer's reply, which comes only after the send has arrived.
  Request* receive_into(Pair& pair, const Request& send) {
    const auto overlaps = [&](const ibv_sge& other) {
      return std::ranges::any_of(send.buffers, [&](const ibv_sge& own) {
        return own.addr < other.addr + other.length && other.addr < own.addr + own.length;
      });
    };
    Queue& receives = receives_of(pair);
    const auto found = std::ranges::find_if(receives, [&](const Request& receive) {
      return std::ranges::any_of(receive.buffers, overlaps);
    });
    return found != receives.end() ? &*found : nullptr;
  }

  Inventory& inventory_;
  RegionWatch& regions_;
  IsLive is_live_;
  std::unordered_map<std::uint32_t, Pair> qps_;
  std::unordered_map<const ibv_srq*, SharedQueue> srqs_;
  std::unordered_map<const ibv_cq*, CqBudget> budgets_;
};

}  // namespace verbsim::detail
