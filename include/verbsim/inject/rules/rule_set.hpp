#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>
#include <verbsim/inject/cause/effects.hpp>
#include <verbsim/inject/rules/discovery.hpp>

namespace verbsim::detail {

/// The rules of a run, and an effect for each kind among them.
class RuleSet {
 public:
  RuleSet(model::Cluster& cluster, TraceLog& trace) : surroundings_{cluster, trace} {}

  ArmedRule& add(const RuleSpec& spec, std::uint64_t seed, model::Cause id) {
    std::unique_ptr<Effect>& effect = by_kind_[spec.kind];
    if (!effect) {
      effect = make_effect(spec.kind, surroundings_);
      // Other kinds must be able to see what the wire has done to a packet.
      effects_.insert(
          is_wire_fault(spec.kind) ? effects_.begin() + leading_effects_++ : effects_.end(),
          effect.get());
    }
    ArmedRule& rule = rules_.emplace_back(spec, seed, id);
    active_.push_back(&rule);
    effect->add(rule);
    for (const auto& [layer, tell] : watchers_) tell();
    return rule;
  }

  /// The rule is kept for reports, and what it has done to the model is undone.
  void end(ArmedRule& rule) {
    rule.active = false;
    std::erase(active_, &rule);
    by_kind_.at(rule.spec.kind)->remove(rule);
    surroundings_.cluster.end(rule.id);
  }

  [[nodiscard]] const std::list<ArmedRule>& all() const { return rules_; }

  template <class Predicate>
  [[nodiscard]] bool any(Predicate wanted) const {
    return std::ranges::any_of(active_, [&](const ArmedRule* rule) { return wanted(*rule); });
  }

  /// Null if there has been no rule of that kind.
  [[nodiscard]] Effect* effect_of(Kind kind) const {
    const auto found = by_kind_.find(kind);
    return found != by_kind_.end() ? found->second.get() : nullptr;
  }

  [[nodiscard]] const std::vector<Effect*>& effects() const { return effects_; }

  /// Calls a hook of each effect, until one gives a result that is true.
  template <class Hook, class... Arguments>
  auto run(Hook hook, Arguments&&... arguments) const {
    using Result = std::invoke_result_t<Hook, Effect&, Arguments&...>;
    for (Effect* effect : effects_) {
      if constexpr (std::is_void_v<Result>) {
        (effect->*hook)(arguments...);
      } else if (const Result result = (effect->*hook)(arguments...)) {
        return result;
      }
    }
    return Result();
  }

  /// `tell` is called after each new rule. Layers are told by process, and then from the bottom up.
  using Layer = std::pair<int, int>;
  void watch(Layer layer, std::function<void()> tell) { watchers_[layer] = std::move(tell); }
  void stop_watching(Layer layer) { watchers_.erase(layer); }

  void on_fire(std::function<void(const ArmedRule&)> listener) {
    surroundings_.on_fire = std::move(listener);
  }

  /// Call it before a device is opened. Discovery sees each operation before the rules do.
  Discovery& discover(Discovery::Visit visit) {
    discovery_ = std::make_unique<Discovery>(surroundings_, std::move(visit));
    effects_.insert(effects_.begin(), discovery_.get());
    ++leading_effects_;
    return *discovery_;
  }
  /// Null unless this is a discovery run.
  [[nodiscard]] Discovery* discovery() const { return discovery_.get(); }

 private:
  Surroundings surroundings_;
  std::list<ArmedRule> rules_;
  std::vector<const ArmedRule*> active_;
  std::map<Kind, std::unique_ptr<Effect>> by_kind_;
  std::unique_ptr<Discovery> discovery_;
  std::vector<Effect*> effects_;
  std::ptrdiff_t leading_effects_ = 0;
  std::map<Layer, std::function<void()>> watchers_;
};

}  // namespace verbsim::detail
