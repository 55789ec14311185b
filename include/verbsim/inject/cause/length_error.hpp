#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <utility>
#include <verbsim/inject/rules/effect.hpp>
#include <verbsim/profile/detail/behaviour.hpp>

namespace verbsim::detail {

/// Posts a receive shorter than the program asked. The adapter then fails a message that does not
/// fit, and only then has the rule fired.
template <>
class EffectOf<Kind::length_error> final : public Effect {
 public:
  using Effect::Effect;

  void edit_receive(const ibv_context* context, const void* queue,
                    Request<ibv_recv_wr>& request) override {
    ArmedRule* rule = pick(request.site);
    if (rule == nullptr) return;
    std::uint64_t room = *rule->spec.limit;
    for (ibv_sge& sge : request.own_sges()) {
      sge.length = static_cast<std::uint32_t>(std::min<std::uint64_t>(sge.length, room));
      room -= sge.length;
    }
    std::erase_if(request.sges, [](const ibv_sge& sge) { return sge.length == 0; });
    request.wr.num_sge = static_cast<int>(request.sges.size());
    auto record = std::make_unique<Shortened>(
        Shortened{request.wr.wr_id, rule, request.site.process, context, queue});
    // Programs reuse ids, but none can equal the address of this record.
    const std::uint64_t token = request.wr.wr_id = reinterpret_cast<std::uintptr_t>(record.get());
    posted_.emplace(token, std::move(record));
    request.on_posted.emplace_back([this, token](int code) {
      if (code != 0) release(*posted_.extract(token).mapped());
    });
  }

  void on_device_refusal(const Site& site) override {
    if (!site.opcode) uncount(site);
  }

  Fate on_completion(const Caller& caller, ibv_cq* cq, ibv_wc& wc) override {
    const auto entry = posted_.extract(wc.wr_id);
    if (entry.empty()) return Fate::delivered;
    Shortened& receive = *entry.mapped();
    wc.wr_id = receive.id;
    if (wc.status == IBV_WC_SUCCESS || wc.status == IBV_WC_WR_FLUSH_ERR ||
        receive.rule == nullptr) {
      release(receive);
      return Fate::delivered;
    }
    // An emulation cannot always tell this error from a bad key, but here the cause is known.
    const Profile* profile = caller.backend.profile(cq->context);
    if (profile != nullptr && wc.status != profile->short_receive_responder) {
      wc.status = profile->short_receive_responder;
      wc.vendor_err = vendor_code(*profile, wc.status, false);
    }
    fire(*receive.rule, caller.site({}, wc.qp_num), false,
         fmt::format("the receive was cut to {} bytes", *receive.rule->spec.limit));
    return Fate::delivered;
  }

  /// The records stay, as completions may be left in a CQ.
  void on_queue_reset(const Caller& /*caller*/, const void* queue, std::uint32_t /*qp*/) override {
    for (auto& [token, receive] : posted_) {
      if (receive->queue == queue) release(*receive);
    }
  }

  void on_close(const Caller& /*caller*/, const ibv_context* context) override {
    std::erase_if(posted_, [context](const auto& entry) {
      if (entry.second->context == context) release(*entry.second);
      return entry.second->context == context;
    });
  }

 private:
  struct Shortened {
    std::uint64_t id;
    ArmedRule* rule;  // Null once it can no longer fire.
    int process;
    const ibv_context* context;
    const void* queue;
  };

  static void release(Shortened& receive) {
    if (ArmedRule* rule = std::exchange(receive.rule, nullptr)) rule->refund(receive.process);
  }

  std::unordered_map<std::uint64_t, std::unique_ptr<Shortened>> posted_;
};

}  // namespace verbsim::detail
