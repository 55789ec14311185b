#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>
#include <verbsim/inject/emulate/emulation.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

namespace verbsim::detail {

/// Fails one send on a real QP, with a status that the device cannot be made to give.
///
/// The victim and all that follows it are held back until earlier requests have completed. Then
/// the QP is really put in error, and the held requests complete ahead of the device's own flushes.
class SendEmulator {
 public:
  using PostSend = int (*)(ibv_qp*, ibv_send_wr*, ibv_send_wr**);

  SendEmulator(const Emulation& emulation, Profiles profiles, ibv_qp* qp,
               const ibv_qp_init_attr& attr, PostSend post_send)
      : caller_(emulation.caller),
        rules_(emulation.injection.rules),
        profiles_(profiles),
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
  [[nodiscard]] bool failed() const { return state_.failed; }
  /// True once for each time that the QP fails.
  bool newly_failed() { return state_.failed && !std::exchange(state_.failure_known, true); }

  model::QpView view() { return {caller_.process.id, qp_, &state_.attr, state_.lost_gid}; }
  void lose_gid() { state_.lost_gid = true; }

  void modified(const ibv_qp_attr& attr, int mask) {
    if ((mask & IBV_QP_PORT) != 0) state_.attr.port_num = attr.port_num;
    if ((mask & IBV_QP_AV) != 0) state_.attr.ah_attr = attr.ah_attr;
    if ((mask & IBV_QP_RNR_RETRY) != 0) state_.attr.rnr_retry = attr.rnr_retry;
    if ((mask & IBV_QP_TIMEOUT) != 0)
      budget_ = retry_budget(profiles_.model(), attr.timeout, attr.retry_cnt);
    if ((mask & IBV_QP_STATE) == 0) return;
    if (attr.qp_state == IBV_QPS_RESET) state_ = {};
    if (attr.qp_state == IBV_QPS_RTS) state_.sending = true;
    if (attr.qp_state == IBV_QPS_ERR) notice_failure();
  }

  /// Posts one request, and returns an errno value.
  int post(ibv_send_wr wr) {
    if (state_.failure && !state_.failure->reported) {
      if (state_.failure->ids.size() >= depth_) return ENOMEM;
      state_.failure->ids.push_back(wr.wr_id);
      return 0;
    }
    if (state_.failed || !state_.sending) return pass_on(wr);
    if (too_long(wr)) return fail_later(wr, IBV_WC_LOC_LEN_ERR, false);
    if (qp_->qp_type != IBV_QPT_RC) return pass_on(wr);
    const Site site = caller_.site(*qp_, wr);
    const Effect* retries = rules_.effect_of(Kind::retry_exceeded);
    const Effect* rnr_retries =
        site.opcode == Opcode::send ? rules_.effect_of(Kind::rnr_retry_exceeded) : nullptr;
    if (ArmedRule* rule = retries != nullptr ? retries->pick(site) : nullptr)
      return strike(*retries, *rule, site, wr);
    if (cut_off(site)) return fail_later(wr, IBV_WC_RETRY_EXC_ERR, false);
    if (ArmedRule* rule = rnr_retries != nullptr ? rnr_retries->pick(site) : nullptr) {
      rnr_retries->fire(*rule, site, true, "the request is to fail");
      return fail_later(wr, IBV_WC_RNR_RETRY_EXC_ERR, false);
    }
    const int code = pass_on(wr);
    if (code != 0 && retries != nullptr) retries->uncount(site);
    return code;
  }

  /// Notes one of this QP's completions, polled from `cq`, and appends any that must precede it.
  void filter(const ibv_wc& wc, const ibv_cq* cq, std::deque<ibv_wc>& out) {
    if (wc.status == IBV_WC_SUCCESS) {
      if ((wc.opcode & IBV_WC_RECV) == 0 && state_.signalled > 0) --state_.signalled;
    } else if (state_.failure && state_.failure->forced) {
      if (cq == qp_->send_cq) report_held(out);
    } else {
      notice_failure();
      if (wc.wr_id == token() && state_.failure) state_.failure->status = wc.status;
    }
  }

  /// Forces the error state, if the time has come. May let other actors run.
  void advance() {
    using namespace std::chrono_literals;
    if (!state_.failure || state_.failure->forced || (state_.signalled > 0 && !state_.failed))
      return;
    // Nothing shows when an unsignalled request has finished, so give it time.
    if (std::exchange(state_.ends_unsignalled, false)) caller_.backend.sleep_for(20ms);
    if (!state_.failure || std::exchange(state_.failure->forced, true)) return;
    state_.failed = true;
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    caller_.backend.modify_qp(qp_, &attr, IBV_QP_STATE);
    // Its flush marks the place of the held requests, and wakes a program that waits on a channel.
    ibv_send_wr marker = state_.failure->victim;
    marker.opcode = IBV_WR_SEND;
    marker.wr_id = token();
    marker.num_sge = 0;
    marker.send_flags = IBV_SEND_SIGNALED;
    pass_on(marker);
  }

 private:
  struct PendingFailure {
    ibv_send_wr victim;
    ibv_wc_status status;
    std::vector<std::uint64_t> ids;  // The victim's, and then those held behind it.
    bool forced = false;
    bool reported = false;
  };

  /// All that a reset forgets.
  struct State {
    ibv_qp_attr attr{};
    bool lost_gid = false;
    bool sending = false;
    bool failed = false;
    bool failure_known = false;
    bool ends_unsignalled = false;
    std::uint64_t signalled = 0;  // And not yet polled.
    std::optional<PendingFailure> failure{};
  };

  /// Whether retries could not outlast what is wrong with the path.
  [[nodiscard]] bool cut_off(const Site& site) const {
    const Duration up = caller_.process.cluster.links.up_at(
        {site.host, static_cast<std::uint8_t>(site.port - 1)}, site.now);
    return state_.lost_gid || up == forever || up - site.now >= budget_;
  }

  [[nodiscard]] bool too_long(const ibv_send_wr& wr) const {
    const Profile* emulated = profiles_.emulated;
    if (emulated == nullptr || !emulated->checks_message_length) return false;
    std::uint64_t length = 0;
    for (int i = 0; i < wr.num_sge; ++i) length += wr.sg_list[i].length;
    return length > (qp_->qp_type == IBV_QPT_UD ? emulated->active_mtu : emulated->max_message);
  }

  int pass_on(ibv_send_wr& wr) {
    ibv_send_wr* bad = nullptr;
    const int code = post_send_(qp_, &wr, &bad);
    if (code != 0) return code;
    state_.ends_unsignalled = !signals_all_ && (wr.send_flags & IBV_SEND_SIGNALED) == 0;
    if (!state_.ends_unsignalled) ++state_.signalled;
    return 0;
  }

  int strike(const Effect& effect, ArmedRule& rule, const Site& site, ibv_send_wr& wr) {
    const RuleSpec& spec = rule.spec;
    const bool delivered = *spec.delivered;
    // Retries would outlast a short outage, so the request goes through.
    const bool survives = spec.duration && *spec.duration < budget_;
    const int code = survives ? pass_on(wr) : fail_later(wr, IBV_WC_RETRY_EXC_ERR, delivered);
    if (code != 0) {
      rule.refund(site.process);
      return code;
    }
    if (spec.duration && !delivered) caller_.process.cluster.request(link_outage(rule, site));
    effect.fire(
        rule, site, true,
        survives ? "the outage is shorter than the retry budget" : "the request is to fail");
    return 0;
  }

  int fail_later(ibv_send_wr wr, ibv_wc_status status, bool delivered) {
    const std::uint64_t id = std::exchange(wr.wr_id, token());
    wr.send_flags |= IBV_SEND_SIGNALED;
    if (const int code = delivered ? pass_on(wr) : 0) return code;
    state_.failure = PendingFailure{wr, status, {id}};
    return 0;
  }

  /// The QP failed by other means first, so the victim is only flushed.
  void notice_failure() {
    state_.failed = true;
    if (state_.failure && !state_.failure->forced) state_.failure->status = IBV_WC_WR_FLUSH_ERR;
  }

  void report_held(std::deque<ibv_wc>& out) {
    if (!state_.failure || std::exchange(state_.failure->reported, true)) return;
    ibv_wc wc{};
    wc.qp_num = qp_->qp_num;
    wc.status = state_.failure->status;
    for (const std::uint64_t id : state_.failure->ids) {
      wc.wr_id = id;
      wc.vendor_err = vendor_code(profiles_.model(), wc.status, false);
      out.push_back(wc);
      wc.status = IBV_WC_WR_FLUSH_ERR;
    }
  }

  const Caller& caller_;
  const RuleSet& rules_;
  Profiles profiles_;
  ibv_qp* qp_;
  PostSend post_send_;
  std::uint32_t depth_;
  bool signals_all_;
  Duration budget_ = forever;
  State state_;
};

}  // namespace verbsim::detail
