#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <mutex>
#include <shared_mutex>
#include <unordered_map>
#include <verbsim/core/detail/below_seam.hpp>

namespace verbsim::detail {

/// One `Value` for each open context. C entry points get a context and nothing else, so this is
/// how they find what stands behind it.
template <class Value>
class ContextTable {
 public:
  static void set(const ibv_context* context, Value value) {
    const BelowSeam unscheduled;
    const std::unique_lock lock{shared().mutex};
    shared().values[context] = value;
    ++changes;
  }

  static void erase(const ibv_context* context) {
    const BelowSeam unscheduled;
    const std::unique_lock lock{shared().mutex};
    shared().values.erase(context);
    ++changes;
  }

  /// `Value{}` for an unknown context.
  static Value find(const ibv_context* context) {
    thread_local Latest latest;
    if (latest.context == context && latest.changes == changes) return latest.value;
    const BelowSeam unscheduled;
    const std::shared_lock lock{shared().mutex};
    const auto found = shared().values.find(context);
    latest = {context, changes, found != shared().values.end() ? found->second : Value{}};
    return latest.value;
  }

 private:
  /// A thread's, which spares most calls the lock.
  struct Latest {
    const ibv_context* context = nullptr;
    std::uint64_t changes = 0;
    Value value{};
  };

  static inline std::atomic<std::uint64_t> changes = 0;

  struct Shared {
    std::shared_mutex mutex;
    std::unordered_map<const ibv_context*, Value> values;
  };

  static Shared& shared() {
    // Never destroyed: programs make verbs calls from exit handlers.
    static auto* const instance = new Shared;
    return *instance;
  }
};

}  // namespace verbsim::detail
