#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <verbsim/model/adapter.hpp>
#include <verbsim/model/counters.hpp>

namespace verbsim::detail::model {

/// What the processes of one host share.
class HostState {
 public:
  /// Counts the objects of one sort that processes with other models hold. A result below `limit`
  /// may be too high, since that saves asking which of them are alive.
  using CountElsewhere = std::function<std::uint64_t(std::size_t sort, std::optional<int> adapter,
                                                     std::uint64_t limit)>;

  HostCounters& counters() {
    if (counters_ == nullptr) counters_ = (own_counters_ = std::make_unique<HostCounters>()).get();
    return *counters_;
  }
  /// Call it before anything is counted.
  void share_counters(HostCounters& own, CountElsewhere others) {
    counters_ = &own;
    count_elsewhere_ = std::move(others);
  }

  /// Adds what other models' processes hold to `here`. It is exact from `limit` up.
  [[nodiscard]] std::uint64_t objects_in_use(std::size_t sort, std::optional<int> adapter,
                                             std::uint64_t here, std::uint64_t limit) const {
    if (!count_elsewhere_) return here;
    return here + count_elsewhere_(sort, adapter, limit - std::min(here, limit));
  }

  std::map<int, Adapter> adapters;

 private:
  HostCounters* counters_ = nullptr;
  std::unique_ptr<HostCounters> own_counters_;
  CountElsewhere count_elsewhere_;
};

}  // namespace verbsim::detail::model
