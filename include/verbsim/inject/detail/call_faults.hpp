#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <cerrno>
#include <cstdint>
#include <optional>
#include <string_view>
#include <verbsim/core/detail/call_hooks.hpp>
#include <verbsim/inject/detail/process.hpp>

namespace verbsim::detail {

// The rules that answer a call in the device's place. Each function needs the book's lock.

/// For `call-error`: 0, or the errno.
inline int call_error(const InjectedProcess& process, std::string_view call) {
  RuleBook& book = *process.book;
  if (!book.has(Kind::call_error) && !book.survey) return 0;
  Site site = process.site();
  site.call = call;
  if (book.survey) book.survey->call(site);
  ArmedRule* rule = book.first_triggered(Kind::call_error, site);
  if (rule == nullptr) return 0;
  const int code = rule->spec.error.value_or(EIO);
  book.fire(*rule, site, true, fmt::format("{} gives {}", call, errno_name(code)));
  return code;
}

/// The same for posting, polling and arming, which offer a survey no errno.
inline int data_path_error(const InjectedProcess& process, std::string_view call) {
  return process.book->has(Kind::call_error) ? call_error(process, call) : 0;
}

/// For `resource-limit`: 0, or the errno.
inline int resource_refusal(const InjectedProcess& process, std::string_view call) {
  RuleBook& book = *process.book;
  Site site = process.site();
  site.call = call;
  const std::uint64_t live = book.objects[{process.host, call}];
  int code = 0;
  book.each(Kind::resource_limit, [&](ArmedRule& rule) {
    if (!rule.triggers(site)) return;
    if (code != 0 || live < rule.spec.limit.value_or(0)) {
      rule.refund(site.process);
      return;
    }
    code = rule.spec.error.value_or(opens_a_file(call) ? EMFILE : ENOMEM);
    book.fire(rule, site, !book.owns_wire,
              fmt::format("{} gives {}, with {} made", call, errno_name(code), live));
  });
  return code;
}

struct RefusedTransition {
  int code = 0;
  Duration delay{};
};

inline RefusedTransition transition_refusal(const InjectedProcess& process, const ibv_qp& qp,
                                            ibv_qp_state target) {
  Site site = process.site(qp.qp_num);
  site.state = target;
  if (process.book->survey) process.book->survey->transition(site);
  ArmedRule* rule = process.book->first_triggered(Kind::invalid_transition, site);
  if (rule == nullptr) return {};
  const int code = rule->spec.error.value_or(EINVAL);
  process.book->fire(*rule, site, true,
                     fmt::format("going to {} gives {}", name(target), errno_name(code)));
  return {code, rule->spec.duration.value_or(Duration{})};
}

inline std::optional<CmFailure> cm_failure_for(const InjectedProcess& process,
                                               std::string_view call, Duration timeout) {
  constexpr int nothing_listens = 8;
  Site site = process.site();
  site.call = call;
  if (process.book->survey) process.book->survey->connecting(site);
  ArmedRule* rule = process.book->first_triggered(Kind::cm_failure, site);
  if (rule == nullptr) return std::nullopt;
  const RuleSpec& spec = rule->spec;
  const CmError event = spec.event.value_or(CmError::rejected);
  const int status = event == CmError::rejected && !spec.error
                         ? spec.reason.value_or(nothing_listens)
                         : -spec.error.value_or(ETIMEDOUT);
  process.book->fire(
      *rule, site, true,
      fmt::format("{} leads to {} with status {}", call, cm_error_name(event), status));
  return CmFailure{static_cast<std::uint8_t>(event), status,
                   spec.duration.value_or(status == -ETIMEDOUT ? timeout : Duration{})};
}

}  // namespace verbsim::detail
