#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <string_view>
#include <verbsim/inject/detail/memlock_ledger.hpp>
#include <verbsim/inject/detail/process.hpp>
#include <verbsim/profile/detail/admission.hpp>

namespace verbsim::detail {

/// The rules that set a limit: on QPs, on pinned memory and on pools.
class LimitFaults {
 public:
  explicit LimitFaults(const InjectedProcess& process) : process_(process), book_(*process.book) {}

  MemlockLedger& ledger() { return ledger_; }

  /// 0, or the errno that refuses the QP.
  int check_qp(const ibv_qp_init_attr& attr) {
    return first_refusal(Kind::unsupported_qp, process_.site(),
                         [&](ArmedRule& rule) { return refusal_for(rule, attr); });
  }

  /// 0, or the errno that refuses the call.
  int check_memlock(std::string_view call, const Charge& charge) {
    const std::uint64_t cost = ledger_.cost(charge);
    if (cost == 0) return 0;
    Site site = process_.site();
    site.call = call;
    const auto judge = [&](std::uint64_t limit) {
      if (ledger_.in_use() + cost <= limit) return Refusal{};
      return Refusal{limit == 0 ? EPERM : ENOMEM,
                     fmt::format("{} pins {}, with {} of {} in use", call, size_text(cost),
                                 size_text(ledger_.in_use()), size_text(limit))};
    };
    if (const Refusal own = judge(process_.memlock_limit())) {
      process_.note(Traced::refusal, 0, call,
                    fmt::format("{}, RLIMIT_MEMLOCK: {}", errno_name(own.code), own.reason));
      return own.code;
    }
    return first_refusal(Kind::memlock, site,
                         [&](const ArmedRule& rule) { return judge(memlock_limit(rule)); });
  }

  /// What getrlimit would say, were the rule the machine's own limit.
  Memlock memlock() {
    Memlock seen = process_.inner->memlock();
    book_.each(Kind::memlock, [&](const ArmedRule& rule) {
      if (rule.covers(process_.host, process_.inner->now()) && memlock_limit(rule) < seen.limit) {
        seen = {memlock_limit(rule), ledger_.in_use()};
      }
    });
    return seen;
  }

  std::uint64_t pool_capacity(std::string_view pool, std::uint64_t configured) {
    const ArmedRule* rule = rule_for(pool);
    return rule != nullptr ? pool_limit(*rule) : configured;
  }

  std::uint64_t pool_acquiring(std::string_view pool, std::uint64_t configured,
                               std::uint64_t in_use) {
    if (book_.survey) book_.survey->acquiring(process_.site(), pool, in_use);
    ArmedRule* rule = rule_for(pool);
    if (rule == nullptr || !rule->triggers(process_.site())) return configured;
    if (in_use < pool_limit(*rule)) {
      rule->refund(process_.id);
    } else {
      book_.fire(*rule, process_.site(), false,
                 fmt::format("all {} of {} are in use", in_use, pool));
    }
    return pool_limit(*rule);
  }

  void pool_held_back(std::string_view pool) {
    if (ArmedRule* rule = rule_for(pool)) book_.fire(*rule, process_.site(), false, {});
  }

 private:
  static std::uint64_t memlock_limit(const ArmedRule& rule) {
    return rule.spec.limit.value_or(64 * KiB);
  }
  static std::uint64_t pool_limit(const ArmedRule& rule) { return rule.spec.limit.value_or(1024); }

  template <class Judge>
  int first_refusal(Kind kind, const Site& site, Judge judge) {
    int code = 0;
    book_.each(kind, [&](ArmedRule& rule) {
      if (!rule.triggers(site)) return;
      Refusal refusal = code == 0 ? judge(rule) : Refusal{};
      if (!refusal) {
        rule.refund(site.process);
        return;
      }
      code = refusal.code;
      // On the simulator this is the kernel's part; a real kernel would have allowed the call.
      book_.fire(rule, site, !book_.owns_wire, std::move(refusal.reason));
    });
    return code;
  }

  static Refusal refusal_for(ArmedRule& rule, const ibv_qp_init_attr& attr) {
    const RuleSpec& spec = rule.spec;
    if (spec.qp_type && spec.qp_type != attr.qp_type) return {};
    const ibv_qp_cap cap = requested_capacity(attr);
    if (spec.max_sge && std::max(cap.max_send_sge, cap.max_recv_sge) > *spec.max_sge) {
      return {EINVAL, fmt::format("a QP may have {} SGEs", *spec.max_sge)};
    }
    if (spec.max_inline && cap.max_inline_data > *spec.max_inline) {
      return {EINVAL, fmt::format("a QP may have {} inline bytes", *spec.max_inline)};
    }
    if (spec.max_sge || spec.max_inline) return {};
    if (!rule.refused_type) rule.refused_type = attr.qp_type;
    if (rule.refused_type != attr.qp_type) return {};
    return {EOPNOTSUPP, fmt::format("there are no {} queue pairs", name(attr.qp_type))};
  }

  /// The one with the lowest limit.
  ArmedRule* rule_for(std::string_view pool) {
    ArmedRule* found = nullptr;
    book_.each(Kind::descriptor_exhaustion, [&](ArmedRule& rule) {
      if ((!rule.spec.pool || rule.spec.pool == pool) &&
          rule.covers(process_.host, process_.inner->now()) &&
          (found == nullptr || pool_limit(rule) < pool_limit(*found))) {
        found = &rule;
      }
    });
    return found;
  }

  const InjectedProcess& process_;
  RuleBook& book_;
  MemlockLedger ledger_;
};

}  // namespace verbsim::detail
