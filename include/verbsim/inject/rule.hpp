#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <verbsim/core/kind.hpp>
#include <verbsim/core/units.hpp>

namespace verbsim {

class Rule;

/// The operations that a rule can be narrowed to. `response` is any ACK, NAK or returned data.
enum class Opcode : std::uint8_t { send, write, read, atomic, response };

/// Which of a host's packets a partition takes.
enum class Direction : std::uint8_t { both, inbound, outbound };

/// The rdma_cm events by which connecting fails, with the values of rdma_cm_event_type.
enum class CmError : std::uint8_t {
  addr_error = 1,
  route_error = 3,
  connect_error = 6,
  unreachable = 7,
  rejected = 8
};

namespace detail {

/// Whatever is unset was not given, and takes its kind's default.
struct RuleSpec {
  Kind kind{};

  std::optional<Host> host{};
  std::optional<Host> peer{};
  std::optional<std::string> process{};  // A rank or a program's name; only for `verbsim exec`.
  std::optional<std::uint32_t> qp{};
  std::optional<std::string> call{};
  std::optional<Opcode> opcode{};
  std::optional<std::uint8_t> adapter{};
  std::optional<std::uint8_t> port{};
  std::optional<std::uint8_t> gid_index{};
  std::optional<ibv_qp_state> state{};

  std::uint64_t after = 0;
  std::optional<std::uint64_t> every{};
  std::optional<std::uint64_t> count{};
  std::optional<double> probability{};
  std::optional<std::uint64_t> seed{};
  Duration from{};
  Duration until = forever;
  bool optional = false;

  std::optional<std::uint64_t> limit{};
  std::optional<Duration> duration{};
  std::optional<bool> delivered{};
  std::optional<ibv_qp_type> qp_type{};
  std::optional<std::uint32_t> max_sge{};
  std::optional<std::uint32_t> max_inline{};
  std::optional<std::string> pool{};
  std::optional<int> error{};
  std::optional<CmError> event{};
  std::optional<std::uint8_t> reason{};
  std::optional<Direction> direction{};
};

inline Rule rule_from(RuleSpec spec);
inline const RuleSpec& spec_of(const Rule& rule);

}  // namespace detail

/// A kind of fault, where it strikes and when. Each method is the scenario key of the same name,
/// but for `on` (host) and `error` (errno), and returns a changed copy. docs/faults.md says which
/// kinds take which.
class [[nodiscard]] Rule {
  using Spec = detail::RuleSpec;

 public:
  explicit Rule(Kind kind) : spec_{.kind = kind} {}

  Rule on(Host host) const { return with(&Spec::host, host); }
  /// With `on`, only the path between those two hosts.
  Rule peer(Host other) const { return with(&Spec::peer, other); }
  Rule qp(std::uint32_t number) const { return with(&Spec::qp, number); }
  Rule call(std::string verb) const { return with(&Spec::call, std::move(verb)); }
  Rule opcode(Opcode operation) const { return with(&Spec::opcode, operation); }
  Rule adapter(std::uint8_t index) const { return with(&Spec::adapter, index); }
  Rule port(std::uint8_t number) const { return with(&Spec::port, number); }
  Rule gid_index(std::uint8_t index) const { return with(&Spec::gid_index, index); }
  Rule state(ibv_qp_state target) const { return with(&Spec::state, target); }

  /// Lets this many matching operations succeed first, in each process.
  Rule after(std::uint64_t operations) const { return with(&Spec::after, operations); }
  Rule every(std::uint64_t nth) const { return with(&Spec::every, nth); }
  /// Fires at most this often in each process. An outage or incident has this count for the whole
  /// run.
  Rule count(std::uint64_t times) const { return with(&Spec::count, times); }
  Rule probability(double chance) const { return with(&Spec::probability, chance); }
  Rule seed(std::uint64_t value) const { return with(&Spec::seed, value); }
  Rule from(Duration time) const { return with(&Spec::from, time); }
  Rule until(Duration time) const { return with(&Spec::until, time); }
  /// It is no failure if the rule never fires.
  Rule optional() const { return with(&Spec::optional, true); }

  Rule limit(std::uint64_t amount) const { return with(&Spec::limit, amount); }
  Rule duration(Duration span) const { return with(&Spec::duration, span); }
  /// The message arrives, although its sender sees it fail.
  Rule delivered() const { return with(&Spec::delivered, true); }
  Rule qp_type(ibv_qp_type type) const { return with(&Spec::qp_type, type); }
  Rule max_sge(std::uint32_t sges) const { return with(&Spec::max_sge, sges); }
  Rule max_inline(std::uint32_t bytes) const { return with(&Spec::max_inline, bytes); }
  Rule pool(std::string name) const { return with(&Spec::pool, std::move(name)); }
  Rule error(int code) const { return with(&Spec::error, code); }
  Rule event(CmError failure) const { return with(&Spec::event, failure); }
  Rule reason(std::uint8_t code) const { return with(&Spec::reason, code); }
  Rule direction(Direction lost) const { return with(&Spec::direction, lost); }

 private:
  friend const Spec& detail::spec_of(const Rule& rule);
  friend Rule detail::rule_from(Spec spec);

  template <class Field, class Value>
  Rule with(Field Spec::* field, Value value) const {
    Rule changed = *this;
    changed.spec_.*field = std::move(value);
    return changed;
  }

  Spec spec_;
};

inline Rule detail::rule_from(RuleSpec spec) {
  Rule rule{spec.kind};
  rule.spec_ = std::move(spec);
  return rule;
}

inline const detail::RuleSpec& detail::spec_of(const Rule& rule) { return rule.spec_; }

// Each kind that can be injected has a function of its name, as in `port_down().duration(2s)`.
#define VERBSIM_FAULT(id, ...) \
  inline Rule id() { return Rule{Kind::id}; }
#define VERBSIM_SYMPTOM(id, ...)
#include <verbsim/core/detail/kinds.inc>

inline Rule memlock(std::uint64_t bytes) { return memlock().limit(bytes); }
inline Rule descriptor_exhaustion(std::uint64_t descriptors) {
  return descriptor_exhaustion().limit(descriptors);
}
inline Rule call_error(std::string call) { return call_error().call(std::move(call)); }

}  // namespace verbsim
