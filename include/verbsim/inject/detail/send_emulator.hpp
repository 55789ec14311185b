#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>
#include <verbsim/inject/detail/process.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

namespace verbsim::detail {

/// Fails one send on a real QP, with a status that the device cannot be made to give.
///
/// The victim and all that follows it are held back until earlier requests have completed. Then
/// the QP is really put in error, and the held requests complete ahead of the device's own flushes.
class SendEmulator {
 public:
  using PostSend = int (*)(ibv_qp*, ibv_send_wr*, ibv_send_wr**);

  SendEmulator(const InjectedProcess& process, Persona persona, ibv_qp* qp,
               const ibv_qp_init_attr& attr, PostSend post_send)
      : process_(process),
        book_(*process.book),
        persona_(persona),
        qp_(qp),
        post_send_(post_send),
        depth_(attr.cap.max_send_wr),
        signals_all_(attr.sq_sig_all != 0) {}

  /// The id of the injector's own requests: an address that no program has.
  static std::uint64_t token() {
    static const char anchor = 0;
    return reinterpret_cast<std::uintptr_t>(&anchor);
  }

  [[nodiscard]] ibv_qp* qp() const { return qp_; }
  [[nodiscard]] bool failed() const { return run_.failed; }
  /// True once for each time that the QP fails.
  bool newly_failed() { return run_.failed && !std::exchange(run_.failure_known, true); }

  void modified(const ibv_qp_attr& attr, int mask) {
    if ((mask & IBV_QP_TIMEOUT) != 0)
      budget_ = retry_budget(persona_.model(), attr.timeout, attr.retry_cnt);
    if ((mask & IBV_QP_STATE) == 0) return;
    if (attr.qp_state == IBV_QPS_RESET) run_ = {};
    if (attr.qp_state == IBV_QPS_RTS) run_.sending = true;
    if (attr.qp_state == IBV_QPS_ERR) notice_failure();
  }

  /// Posts one request, and returns an errno value.
  int post(ibv_send_wr wr) {
    if (run_.doom && !run_.doom->reported) {
      if (run_.doom->ids.size() >= depth_) return ENOMEM;
      run_.doom->ids.push_back(wr.wr_id);
      return 0;
    }
    if (run_.failed || !run_.sending) return pass_on(wr);
    const Site site = process_.site(qp_->qp_num, wr);
    if (too_long(wr)) return doom(wr, IBV_WC_LOC_LEN_ERR, false);
    if (qp_->qp_type != IBV_QPT_RC) return pass_on(wr);
    if (ArmedRule* rule = book_.first_triggered(Kind::retry_exceeded, site))
      return strike(*rule, site, wr);
    if (cut_off(site)) return doom(wr, IBV_WC_RETRY_EXC_ERR, false);
    if (ArmedRule* rule = site.opcode == Opcode::send
                              ? book_.first_triggered(Kind::rnr_retry_exceeded, site)
                              : nullptr) {
      book_.fire(*rule, site, true, "the request is to fail");
      return doom(wr, IBV_WC_RNR_RETRY_EXC_ERR, false);
    }
    const int code = pass_on(wr);
    if (code != 0) book_.each(Kind::retry_exceeded, [&](ArmedRule& rule) { rule.uncount(site); });
    return code;
  }

  /// Notes one of this QP's completions, polled from `cq`, and appends any that must precede it.
  void filter(const ibv_wc& wc, const ibv_cq* cq, std::deque<ibv_wc>& out) {
    if (wc.status == IBV_WC_SUCCESS) {
      if ((wc.opcode & IBV_WC_RECV) == 0 && run_.signalled > 0) --run_.signalled;
    } else if (run_.doom && run_.doom->forced) {
      if (cq == qp_->send_cq) report_held(out);
    } else {
      notice_failure();
      if (wc.wr_id == token() && run_.doom) run_.doom->status = wc.status;
    }
  }

  /// Forces the error state, if the time has come. May let other actors run.
  void advance() {
    using namespace std::chrono_literals;
    if (!run_.doom || run_.doom->forced || (run_.signalled > 0 && !run_.failed)) return;
    // Nothing shows when an unsignalled request has finished, so give it time.
    if (std::exchange(run_.ends_unsignalled, false)) process_.inner->sleep_for(20ms);
    if (!run_.doom || std::exchange(run_.doom->forced, true)) return;
    run_.failed = true;
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    process_.inner->modify_qp(qp_, &attr, IBV_QP_STATE);
    // Its flush marks the place of the held requests, and wakes a program that waits on a channel.
    ibv_send_wr marker = run_.doom->victim;
    marker.opcode = IBV_WR_SEND;
    marker.wr_id = token();
    marker.num_sge = 0;
    marker.send_flags = IBV_SEND_SIGNALED;
    pass_on(marker);
  }

 private:
  struct Doom {
    ibv_send_wr victim;
    ibv_wc_status status;
    std::vector<std::uint64_t> ids;  // The victim's, and then those held behind it.
    bool forced = false;
    bool reported = false;
  };

  /// All that a reset forgets.
  struct Run {
    bool sending = false;
    bool failed = false;
    bool failure_known = false;
    bool ends_unsignalled = false;
    std::uint64_t signalled = 0;  // And not yet polled.
    std::optional<Doom> doom{};
  };

  /// Whether retries could not outlast what is wrong with the path.
  [[nodiscard]] bool cut_off(const Site& site) const {
    const KnownQp* known = book_.find_qp(index_of(site.host), site.qp);
    const Duration up =
        book_.link_up_at({site.host, static_cast<std::uint8_t>(site.port - 1)}, site.now);
    return (known != nullptr && known->lost_its_gid) || up == forever || up - site.now >= budget_;
  }

  [[nodiscard]] bool too_long(const ibv_send_wr& wr) const {
    const Profile* emulated_profile = persona_.emulated_profile;
    if (emulated_profile == nullptr || !emulated_profile->checks_message_length) return false;
    std::uint64_t length = 0;
    for (int i = 0; i < wr.num_sge; ++i) length += wr.sg_list[i].length;
    return length > (qp_->qp_type == IBV_QPT_UD ? emulated_profile->active_mtu
                                                : emulated_profile->max_message);
  }

  int pass_on(ibv_send_wr& wr) {
    ibv_send_wr* bad = nullptr;
    const int code = post_send_(qp_, &wr, &bad);
    if (code != 0) return code;
    run_.ends_unsignalled = !signals_all_ && (wr.send_flags & IBV_SEND_SIGNALED) == 0;
    if (!run_.ends_unsignalled) ++run_.signalled;
    return 0;
  }

  int strike(ArmedRule& rule, const Site& site, ibv_send_wr& wr) {
    const RuleSpec& spec = rule.spec;
    const bool delivered = spec.delivered.value_or(false);
    // Retries would outlast a short outage, so the request goes through.
    const bool survives = spec.duration && *spec.duration < budget_;
    const int code = survives ? pass_on(wr) : doom(wr, IBV_WC_RETRY_EXC_ERR, delivered);
    if (code != 0) {
      rule.refund(site.process);
      return code;
    }
    if (spec.duration && !delivered)
      book_.outages.push_back({&rule, site.host, later_by(site.now, *spec.duration)});
    book_.fire(rule, site, true,
               survives ? "the outage is shorter than the retry budget" : "the request is to fail");
    return 0;
  }

  int doom(ibv_send_wr wr, ibv_wc_status status, bool delivered) {
    const std::uint64_t id = std::exchange(wr.wr_id, token());
    wr.send_flags |= IBV_SEND_SIGNALED;
    if (const int code = delivered ? pass_on(wr) : 0) return code;
    run_.doom = Doom{wr, status, {id}};
    return 0;
  }

  /// The QP failed by other means first, so the victim is only flushed.
  void notice_failure() {
    run_.failed = true;
    if (run_.doom && !run_.doom->forced) run_.doom->status = IBV_WC_WR_FLUSH_ERR;
  }

  void report_held(std::deque<ibv_wc>& out) {
    if (!run_.doom || std::exchange(run_.doom->reported, true)) return;
    ibv_wc wc{};
    wc.qp_num = qp_->qp_num;
    wc.status = run_.doom->status;
    for (const std::uint64_t id : run_.doom->ids) {
      wc.wr_id = id;
      wc.vendor_err = vendor_code(persona_.model(), wc.status, false);
      out.push_back(wc);
      wc.status = IBV_WC_WR_FLUSH_ERR;
    }
  }

  const InjectedProcess& process_;
  RuleBook& book_;
  Persona persona_;
  ibv_qp* qp_;
  PostSend post_send_;
  std::uint32_t depth_;
  bool signals_all_;
  Duration budget_ = forever;
  Run run_;
};

}  // namespace verbsim::detail
