#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>
#include <verbsim/inject/detail/call_names.hpp>
#include <verbsim/inject/detail/process.hpp>

namespace verbsim::detail {

/// `length-error` on any device: a receive is posted shorter than the program asked, and the
/// adapter fails the message that does not fit. Only then has the rule fired.
class ShortReceives {
 public:
  explicit ShortReceives(const InjectedProcess& process)
      : process_(process), book_(*process.book) {}

  /// `post_one` posts a single request and returns an errno value. `qp` is 0 for an SRQ.
  template <class Post>
  int post(const void* queue, std::uint32_t qp, ibv_recv_wr wr, Post post_one) {
    Site site = process_.site(qp);
    site.call = receive_call(qp);
    if (book_.survey) book_.survey->receive(site, queue, wr.wr_id);
    ArmedRule* rule = book_.first_triggered(Kind::length_error, site);
    if (rule == nullptr) {
      const int code = post_one(wr);
      if (code != 0) book_.each(Kind::length_error, [&](ArmedRule& other) { other.uncount(site); });
      return code;
    }
    const std::uint64_t room = rule->spec.limit.value_or(0);
    std::vector<ibv_sge> sges = shortened(wr, room);
    auto record = std::make_unique<Shortened>(Shortened{wr.wr_id, rule, queue, room});
    // Programs reuse ids, but none can equal the address of this record.
    wr = {reinterpret_cast<std::uintptr_t>(record.get()), nullptr, sges.data(),
          static_cast<int>(sges.size())};
    const int code = post_one(wr);
    if (code == 0) {
      posted_.emplace(wr.wr_id, std::move(record));
    } else {
      rule->refund(process_.id);
    }
    return code;
  }

  /// Gives a shortened receive's completion its own id back.
  void restore(ibv_wc& wc, const Profile& model) {
    if (book_.survey && wc.status == IBV_WC_SUCCESS && (wc.opcode & IBV_WC_RECV) != 0) survey(wc);
    const auto entry = posted_.extract(wc.wr_id);
    if (entry.empty()) return;
    Shortened& receive = *entry.mapped();
    wc.wr_id = receive.id;
    if (wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR ||
        receive.rule == nullptr) {
      release(receive);
      return;
    }
    wc.status = model.short_receive_responder;
    book_.fire(*receive.rule, process_.site(wc.qp_num), false,
               fmt::format("the receive was cut to {} bytes", receive.room));
  }

  /// The queue's receives are gone. Their records stay, as completions may be left in a CQ.
  void abandon(const void* queue) {
    if (book_.survey) book_.survey->forget_receives(queue);
    for (auto& [token, receive] : posted_) {
      if (receive->queue == queue) release(*receive);
    }
  }

 private:
  struct Shortened {
    std::uint64_t id;
    ArmedRule* rule;
    const void* queue;
    std::uint64_t room;
  };

  static std::vector<ibv_sge> shortened(const ibv_recv_wr& wr, std::uint64_t room) {
    std::vector<ibv_sge> sges;
    for (ibv_sge sge : std::span{wr.sg_list, static_cast<std::size_t>(std::max(wr.num_sge, 0))}) {
      sge.length = static_cast<std::uint32_t>(std::min<std::uint64_t>(sge.length, room));
      room -= sge.length;
      if (sge.length != 0) sges.push_back(sge);
    }
    return sges;
  }

  void survey(const ibv_wc& wc) const {
    const KnownQp* known = book_.find_qp(index_of(process_.host), wc.qp_num);
    if (known == nullptr) return;
    const void* srq = known->native->srq;
    book_.survey->received(process_.site(), srq != nullptr ? srq : known->native, wc);
  }

  void release(Shortened& receive) const {
    if (ArmedRule* rule = std::exchange(receive.rule, nullptr)) rule->refund(process_.id);
  }

  const InjectedProcess& process_;
  RuleBook& book_;
  std::unordered_map<std::uint64_t, std::unique_ptr<Shortened>> posted_;
};

}  // namespace verbsim::detail
