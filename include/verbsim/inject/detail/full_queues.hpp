#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <verbsim/inject/detail/call_names.hpp>
#include <verbsim/inject/detail/process.hpp>

namespace verbsim::detail {

/// `queue-full` on any device: posting is refused as it is when no slot is free.
class FullQueues {
 public:
  explicit FullQueues(const InjectedProcess& process) : process_(process), book_(*process.book) {}

  /// `post_all` posts the whole list and returns an errno value. It is not called if a rule picks
  /// any request of the list. `qp` is 0 for an SRQ.
  template <class Wr, class Post>
  int post(std::uint32_t qp, const Wr& list, Post post_all) {
    if (!book_.has(Kind::queue_full)) return post_all();
    for (const Wr* wr = &list; wr != nullptr; wr = wr->next) {
      const Site site = site_of(qp, *wr);
      ArmedRule* rule = book_.first_triggered(Kind::queue_full, site);
      if (rule == nullptr) continue;
      book_.fire(*rule, site, true, fmt::format("{} gives ENOMEM", site.call));
      process_.inner->yield();
      return ENOMEM;
    }
    const int code = post_all();
    for (const Wr* wr = &list; code != 0 && wr != nullptr; wr = wr->next) {
      book_.each(Kind::queue_full, [&](ArmedRule& rule) { rule.uncount(site_of(qp, *wr)); });
    }
    return code;
  }

 private:
  [[nodiscard]] Site site_of(std::uint32_t qp, const ibv_send_wr& wr) const {
    return process_.site(qp, wr);
  }

  [[nodiscard]] Site site_of(std::uint32_t qp, const ibv_recv_wr& /*wr*/) const {
    Site site = process_.site(qp);
    site.call = receive_call(qp);
    return site;
  }

  const InjectedProcess& process_;
  RuleBook& book_;
};

}  // namespace verbsim::detail
