#pragma once

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/call_hooks.hpp>
#include <verbsim/core/trace.hpp>
#include <verbsim/inject/rules/armed_rule.hpp>
#include <verbsim/inject/rules/caller.hpp>
#include <verbsim/model/packet_filter.hpp>

namespace verbsim::detail {

/// What every effect acts on and reports to.
struct Surroundings {
  model::Cluster& cluster;
  TraceLog& trace;
  std::function<void(const ArmedRule&)> on_fire{};
};

struct DelayedRefusal {
  int code = 0;
  Duration delay{};

  explicit operator bool() const { return code != 0; }
};

/// A copy of a work request on its way to the device, which effects may change.
template <class Wr>
struct Request {
  /// A list that may be changed, unlike the program's own.
  std::vector<ibv_sge>& own_sges() {
    if (sges.empty()) sges.assign(wr.sg_list, wr.sg_list + std::max(wr.num_sge, 0));
    wr.sg_list = sges.data();
    return sges;
  }

  Wr wr;
  Site site;
  std::vector<ibv_sge> sges{};
  /// Each is given the errno value of posting it.
  std::vector<std::function<void(int)>> on_posted{};
};

/// What the rules of one kind do. An effect overrides the few hooks that it needs. Hooks run with
/// the injector's lock held, and must not wait. Those that return an int give 0 or an errno.
class Effect {
 public:
  enum class Fate : std::uint8_t { delivered, lost, lost_with_its_cq };

  explicit Effect(Surroundings& surroundings) : surroundings_(surroundings) {}
  Effect(const Effect&) = delete;
  Effect& operator=(const Effect&) = delete;
  virtual ~Effect() = default;

  virtual void add(ArmedRule& rule) { rules_.push_back(&rule); }
  void remove(ArmedRule& rule) { std::erase(rules_, &rule); }

  // The control path. `on_call` also sees posting, polling and arming.
  virtual int on_call(const Caller& /*caller*/, const Site& /*site*/) { return 0; }
  virtual int on_create(const Caller& /*caller*/, const Site& /*site*/) { return 0; }
  virtual int on_create_qp(const Caller& /*caller*/, const ibv_qp_init_attr& /*attr*/) { return 0; }
  virtual int on_pin(const Caller& /*caller*/, const Site& /*site*/, std::uint64_t /*bytes*/) {
    return 0;
  }
  virtual void on_getrlimit(const Caller& /*caller*/, Memlock& /*seen*/) {}
  virtual DelayedRefusal on_modify_qp(const Site& /*site*/) { return {}; }
  virtual std::optional<CmFailure> on_cm_call(const Site& /*site*/, Duration /*timeout*/) {
    return std::nullopt;
  }
  /// A context has been opened, or a rule has been added while it was open.
  virtual void on_open(const Caller& /*caller*/, ibv_context* /*context*/) {}
  virtual void on_close(const Caller& /*caller*/, const ibv_context* /*context*/) {}
  /// A QP or SRQ is new, has been reset or is gone. `qp` is 0 for an SRQ.
  virtual void on_queue_reset(const Caller& /*caller*/, const void* /*queue*/,
                              std::uint32_t /*qp*/) {}

  // The program's own pools, as in FaultPoints.
  virtual void on_plan_pool(const Caller& /*caller*/, std::string_view /*pool*/,
                            std::uint64_t& /*capacity*/) {}
  virtual void on_acquire(const Caller& /*caller*/, std::string_view /*pool*/,
                          std::uint64_t /*in_use*/, std::uint64_t& /*capacity*/) {}
  virtual void on_pool_wait(const Caller& /*caller*/, std::string_view /*pool*/) {}

  // The data path, in the order in which a request meets them.
  virtual int admit_post(const Site& /*site*/) { return 0; }
  virtual void on_send(const Caller& /*caller*/, const ibv_qp& /*qp*/, const Site& /*site*/) {}
  virtual void edit_send(const Caller& /*caller*/, const ibv_qp& /*qp*/,
                         Request<ibv_send_wr>& /*request*/) {}
  virtual void edit_receive(const ibv_context* /*context*/, const void* /*queue*/,
                            Request<ibv_recv_wr>& /*request*/) {}
  virtual void on_device_refusal(const Site& /*site*/) {}
  virtual Fate on_completion(const Caller& /*caller*/, ibv_cq* /*cq*/, ibv_wc& /*wc*/) {
    return Fate::delivered;
  }

  // The simulated wire, as in PacketFilter. rdma_cm's messages reach only `on_cm_message`.
  [[nodiscard]] virtual bool cares(const Packet& /*packet*/, Duration /*now*/) const {
    return false;
  }
  virtual void on_departure(const model::Transit& /*transit*/, const Site& /*site*/,
                            model::PacketFate& /*fate*/) {}
  virtual void on_arrival(const model::Transit& /*transit*/, model::PacketFate& /*fate*/) {}
  virtual void on_cm_message(const Packet& /*packet*/, const Site& /*site*/) {}

  /// Every rule counts the operation, and the first that picks it is returned.
  ArmedRule* pick(const Site& site) const {
    ArmedRule* first = nullptr;
    each_rule([&](ArmedRule& rule) {
      if (rule.timed() || !rule.triggers(site)) return;
      if (first != nullptr) rule.refund(site.process);
      if (first == nullptr) first = &rule;
    });
    return first;
  }

  /// The operation failed for another reason, so it does not use up `after`.
  void uncount(const Site& site) const {
    each_rule([&](ArmedRule& rule) { rule.uncount(site); });
  }

  /// `emulated` means that the injector stood in for the device.
  void fire(ArmedRule& rule, const Site& site, bool emulated, std::string what) const {
    ++rule.fired;
    rule.emulated |= emulated;
    if (surroundings_.on_fire) surroundings_.on_fire(rule);
    surroundings_.trace.record({site.now, index_of(site.host), site.qp, Traced::fault,
                                name(rule.spec.kind), 0, 0, std::move(what)});
  }

 protected:
  [[nodiscard]] model::Cluster& cluster() const { return surroundings_.cluster; }

  template <class Visit>
  void each_rule(Visit visit) const {
    for (ArmedRule* rule : rules_) visit(*rule);
  }

  /// For a limit, which refuses only some of the operations that its rule picks. `judge` returns a
  /// Refusal. The simulator plays the kernel's part here, but a real kernel would allow the call.
  template <class Judge>
  int refuse_if(const Caller& caller, const Site& site, Judge judge) const {
    int code = 0;
    each_rule([&](ArmedRule& rule) {
      if (!rule.triggers(site)) return;
      Refusal refusal = code == 0 ? judge(rule) : Refusal{};
      if (!refusal) {
        rule.refund(site.process);
        return;
      }
      code = refusal.code;
      fire(rule, site, caller.device.is_emulation(), std::move(refusal.reason));
    });
    return code;
  }

  /// For `cares`.
  [[nodiscard]] bool may_select(const Packet& packet, Duration now) const {
    return std::ranges::any_of(rules_, [&](const ArmedRule* rule) {
      const RuleSpec& spec = rule->spec;
      return (rule->covers(Host{packet.source}, now) ||
              rule->covers(Host{packet.route.host}, now)) &&
             (!spec.qp || spec.qp == packet.source_qp) &&
             (!spec.opcode || spec.opcode == opcode_of(packet.operation));
    });
  }

 private:
  Surroundings& surroundings_;
  std::vector<ArmedRule*> rules_;
};

/// Each kind's file in cause/ defines its specialisation.
template <Kind>
class EffectOf;

}  // namespace verbsim::detail
