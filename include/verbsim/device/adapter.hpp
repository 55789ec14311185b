#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/extended_posting.hpp>
#include <verbsim/core/detail/scramble.hpp>
#include <verbsim/device/adapter_state.hpp>
#include <verbsim/device/async_events.hpp>
#include <verbsim/device/completer.hpp>
#include <verbsim/device/completions.hpp>
#include <verbsim/device/dispatch.hpp>
#include <verbsim/device/handles.hpp>
#include <verbsim/device/identity.hpp>
#include <verbsim/device/modify_qp.hpp>
#include <verbsim/device/posting.hpp>
#include <verbsim/device/queries.hpp>
#include <verbsim/device/resources.hpp>
#include <verbsim/device/responder.hpp>

namespace verbsim::detail::sim {

/// One host's adapters, which are all of one model. It takes work requests, packets and the time;
/// it gives packets, completions, events and its next deadline.
class Adapter {
 public:
  Adapter(const Profile& profile, int host, int count, Wire wire, model::Cluster& cluster,
          TraceLog& trace)
      : state_{.profile = profile,
               .host = host,
               .adapters = count,
               .wire = wire,
               .cluster = &cluster,
               .trace = &trace} {
    for (int index = 0; index < count; ++index)
      devices_.push_back(make_device(profile, host, index));
    describe_ports(profile, host, count, cluster);
    state_.memory.on_unmapped_use = [this](const Mr& region) {
      state_.note(Traced::misuse, 0, "unmapped memory",
                  fmt::format("region {:#x} of {} is in use after it was unmapped or freed, by {}",
                              region.lkey, size_text(region.length), region.pages->loss().call));
    };
  }
  Adapter(const Adapter&) = delete;
  Adapter& operator=(const Adapter&) = delete;
  ~Adapter() = default;

  /// Call before anything else whenever time has passed.
  void set_time(Duration now) { state_.now = now; }
  [[nodiscard]] Duration next_deadline() const {
    return earliest(next_timer(), next_deferral(), model_deadline_);
  }
  [[nodiscard]] Duration next_deferral() const {
    return state_.deferrals.empty() ? forever : state_.deferrals.top().first;
  }

  /// Call when the model has changed, or a context has been opened or closed.
  void reschedule() {
    model_deadline_ = forever;
    for (const Device& device : devices_) {
      const model::Adapter& model = state_.model_of(device.index);
      if (model.is_observed()) model_deadline_ = std::min(model_deadline_, model.next_change());
    }
  }

  void raise_adapter_event(ibv_context* context, const model::AdapterEvent& event) {
    sim::raise_adapter_event(state_, context, event);
    fail_overrun_qps();
    if (on_event && !event.ends_process()) on_event(context_of(context).adapter, event);
  }
  /// Hears of an adapter's event once for each context that gets it.
  std::function<void(int adapter, const model::AdapterEvent&)> on_event;

  /// A request has come to a QP that has no receive. Hardware would read the doorbell record now,
  /// so a front end may post receives from here.
  std::function<void(Qp&)> on_no_receive;

  bool overrun(Cq& cq, const ibv_wc& lost) {
    const bool survives = overrun_at(state_, cq, lost);
    fail_overrun_qps();
    return survives;
  }

  [[nodiscard]] std::optional<model::QpView> view_of_qp(std::uint32_t number) const {
    Qp* qp = state_.find_qp(number);
    return qp != nullptr ? std::optional{view_of(*qp)} : std::nullopt;
  }

  std::span<Device> devices() { return devices_; }
  [[nodiscard]] const AdapterState& state() const { return state_; }
  AdapterState& state() { return state_; }
  Resources& resources() { return resources_; }
  Memory& memory() { return state_.memory; }

  int modify(Qp& qp, const ibv_qp_attr& attr, int mask) {
    const int code = modify_qp(state_, real_qp(&qp), attr, mask);
    if (code == 0 && (mask & IBV_QP_STATE) != 0) qp.state = attr.qp_state;
    fail_overrun_qps();
    return code;
  }

  bool post_fast(Qp& qp, const ibv_send_wr* list) {
    if (list == nullptr || list->next != nullptr || misses_doorbell(state_.profile, qp) ||
        !queue_fast(state_, qp, *list))
      return false;
    Requester{state_, qp}.run();
    fail_overrun_qps();
    return true;
  }
  static bool post_fast(Qp& qp, const ibv_recv_wr* list) {
    return list != nullptr && list->next == nullptr && queue_fast(qp, *list);
  }
  static bool post_fast(Srq& /*srq*/, const ibv_recv_wr* /*list*/) { return false; }

  [[gnu::noinline]] int post(Qp& qp, ibv_send_wr* list, ibv_send_wr** bad) {
    const Profile& profile = state_.profile;
    const bool as_batch = bad == ExtendedPosting::whole_or_nothing();
    Refusal early = check_early(profile, qp);
    if (early && as_batch) early.code = EINVAL;
    // Its requests then fare as those that come too early do.
    if (misses_doorbell(profile, qp)) early = check_handle<ibv_qp>(qp.context, &qp);
    const std::size_t queued = qp.requester.queue.size();
    const int code = post_each("ibv_post_send", qp.qp_num, list, bad, [&](const ibv_send_wr& wr) {
      if (!early && queue_fast(state_, qp, wr)) return Refusal{};
      return early && !profile.keeps_early_sends ? early : queue_send(state_, qp, wr);
    });
    if (code != 0 && as_batch) withdraw_sends(qp, queued);
    if (early && profile.keeps_early_sends && profile.refuses_early_sends) {
      if (code == 0 && bad != nullptr) *bad = profile.names_early_request ? list : nullptr;
      return state_.refuse("ibv_post_send", early, qp.qp_num);
    }
    run_requester(state_, qp);
    if (qp.attr.qp_state == IBV_QPS_ERR || qp.attr.qp_state == IBV_QPS_SQE) flush_sends(state_, qp);
    fail_overrun_qps();
    return code;
  }

  [[gnu::noinline]] int post(Qp& qp, ibv_recv_wr* list, ibv_recv_wr** bad) {
    if (qp.attr.qp_state == IBV_QPS_RESET && state_.profile.refuses_early_receives) {
      if (bad != nullptr) *bad = state_.profile.names_early_request ? list : nullptr;
      return state_.refuse("ibv_post_recv", {EINVAL, "the QP is in RESET"}, qp.qp_num);
    }
    const int code = post_each("ibv_post_recv", qp.qp_num, list, bad, [&](const ibv_recv_wr& wr) {
      return queue_receive(state_, qp, wr);
    });
    if (qp.attr.qp_state == IBV_QPS_ERR && state_.profile.flushes_late_receives)
      flush_receives(state_, qp);
    fail_overrun_qps();
    return code;
  }

  [[gnu::noinline]] int post(Srq& srq, ibv_recv_wr* list, ibv_recv_wr** bad) {
    return post_each("ibv_post_srq_recv", 0, list, bad,
                     [&](const ibv_recv_wr& wr) { return queue_receive(state_, srq, wr); });
  }

  /// The only way in for a burst.
  [[gnu::hot, gnu::flatten, gnu::noinline]] bool receive_fast(const Packet& packet) {
    Qp* qp = state_.find_qp(packet.destination_qp);
    const Operation operation = packet.operation;
    if (qp == nullptr || !qp->allows_fast_path(is_request(operation) ? IBV_QPS_RTR : IBV_QPS_RTS) ||
        packet.disorders != 0 || !is_from_peer(*qp, packet))
      return false;
    const bool taken = operation == Operation::ack ? Completer{state_, *qp}.receive_fast(packet)
                                                   : operation <= Operation::write &&
                                                         Responder{state_, *qp, packet}.run_fast();
    fail_overrun_qps();
    return taken;
  }

  /// `not_ready` is as for `Responder::run`.
  void receive(const Packet& packet, std::string_view not_ready = {}) {
    Qp* qp = state_.find_qp(packet.destination_qp);
    if (qp != nullptr && (packet.disorders != 0 || qp->deferred)) [[unlikely]] {
      receive_disordered(*qp, packet, not_ready);
    } else {
      take(qp, packet, not_ready);
    }
  }

  /// A request that had to wait for its port has left. The wait for its answer starts only now.
  void resume(std::uint32_t number) {
    Qp* qp = state_.find_qp(number);
    if (qp == nullptr || qp->transport == Transport::srd) return;
    if (!qp->requester.awaiting_receiver) qp->requester.deadline = forever;
    Requester{state_, *qp}.run();
    fail_overrun_qps();
  }

  /// Fires the timers that are due.
  void expire() {
    if (model_deadline_ <= state_.now) {
      for (const Device& device : devices_) state_.model_of(device.index).advance(state_.now);
      reschedule();
    }
    while (next_deferral() <= state_.now) {
      const auto [due, number] = state_.deferrals.top();
      state_.deferrals.pop();
      Qp* qp = state_.find_qp(number);
      if (qp != nullptr && qp->deferred && !qp->deferred->steps.empty() && qp->deferred->due == due)
        go_on_with(*qp);
    }
    while (next_timer() <= state_.now) {
      const auto [queued, number] = state_.timers.top();
      state_.timers.pop();
      Qp* qp = state_.find_qp(number);
      if (qp == nullptr || qp->timer_queued != queued) continue;
      qp->timer_queued = forever;
      if (qp->requester.deadline <= state_.now) {
        expire_timer(state_, *qp);
      } else {
        state_.set_deadline(*qp, qp->requester.deadline);
      }
    }
    fail_overrun_qps();
  }

 private:
  void take(Qp* qp, const Packet& packet, std::string_view not_ready) {
    if (qp == nullptr) {
      turn_away(state_, packet,
                fmt::format("no QP {:#x} on host {}", packet.destination_qp, state_.host));
    } else if (std::string reason = why_not_for(*qp, packet); !reason.empty()) {
      turn_away(state_, packet, std::move(reason));
    } else if (const std::uint16_t own = pkey_at(state_.profile, qp->attr.pkey_index);
               state_.profile.checks_pkey_index && !pkeys_match(own, packet.pkey)) {
      state_.count(qp->port_index, model::Counter::pkey_violations);
      state_.drop(packet,
                  fmt::format("its P_Key {:#x} does not match the QP's {:#x}", packet.pkey, own));
    } else {
      if (on_no_receive && is_request(packet.operation) && has_no_receive(*qp)) on_no_receive(*qp);
      deliver(state_, *qp, packet, not_ready);
    }
    fail_overrun_qps();
  }

  [[gnu::noinline]] void receive_disordered(Qp& qp, Packet packet, std::string_view not_ready) {
    std::optional<KeptPacket> flipped;
    if ((packet.disorders & disorder::flipped_bit) != 0 && !packet.payload.empty()) {
      packet.disorders ^= disorder::flipped_bit;
      const std::uint64_t bit =
          scrambled(scrambled(state_.seed) + ++state_.bits_flipped) % (packet.payload.size() * 8);
      flipped.emplace(packet).bytes.at(bit / 8) ^= std::byte{1} << bit % 8;
      packet.payload = flipped->bytes;
    }
    if (must_wait(state_, qp, packet)) {
      qp.deferred->backlog.push_back({KeptPacket{packet}, not_ready});
    } else {
      take(&qp, packet, not_ready);
    }
  }

  [[gnu::noinline]] void go_on_with(Qp& qp) {
    Deferred& deferred = *qp.deferred;
    run_steps(state_, qp);
    deferred.is_catching_up = true;
    while (!deferred.backlog.empty() &&
           !must_wait(state_, qp, deferred.backlog.front().packet.header)) {
      const Deferred::Arrival next = std::move(deferred.backlog.front());
      deferred.backlog.pop_front();
      take(&qp, next.packet.view(), next.not_ready);
    }
    deferred.is_catching_up = false;
  }

  [[nodiscard]] Duration next_timer() const {
    return state_.timers.empty() ? forever : state_.timers.top().first;
  }

  template <class Wr, class Queue>
  int post_each(std::string_view call, std::uint32_t qp, Wr* list, Wr** bad, Queue queue) {
    for (; list != nullptr; list = list->next) {
      if (const Refusal no = queue(*list)) {
        if (bad != nullptr) *bad = list;
        return state_.refuse(call, no, qp);
      }
    }
    return 0;
  }

  [[nodiscard]] bool is_from_peer(const Qp& qp, const Packet& packet) const {
    const Route& route = packet.route;
    return packet.transport == qp.transport && route.destination_port_index == qp.port_index &&
           packet.source == qp.route.host &&
           route.source_port_index == qp.route.destination_port_index &&
           route.ipv4 == qp.route.ipv4 && route.roce_v1 == qp.route.roce_v1 &&
           pkeys_match(pkey_at(state_.profile, qp.attr.pkey_index), packet.pkey);
  }

  static bool has_no_receive(const Qp& qp) {
    return (qp.srq != nullptr ? as<Srq>(qp.srq).receives : qp.responder.receives).empty();
  }

  /// Done last, so that no QP changes state under the code that overran its CQ.
  void fail_overrun_qps() {
    while (!state_.overruns.empty()) fail_users_of_overrun_cq(state_);
  }

  AdapterState state_;
  Resources resources_{state_};
  std::vector<Device> devices_;
  Duration model_deadline_ = forever;
};

}  // namespace verbsim::detail::sim
