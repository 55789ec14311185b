#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <verbsim/core/detail/below_seam.hpp>

namespace verbsim::detail {

inline constexpr const char* bad_gpu_range =
    "a range of GPU memory must not be empty, or overlap another";

/// The ranges of this process that tests have marked as GPU memory.
class GpuRanges {
 public:
  static GpuRanges& instance() {
    // Never destroyed: programs make verbs calls from exit handlers.
    static auto* const ranges = new GpuRanges;
    return *ranges;
  }

  /// False if the range is empty, wraps around or overlaps one that is marked.
  bool mark(std::uint64_t start, std::uint64_t length) {
    const BelowSeam unscheduled;
    const std::scoped_lock lock{mutex_};
    if (start + length <= start || touches(start, length)) return false;
    ends_.emplace(start, start + length);
    return true;
  }

  /// False if no range starts there.
  bool unmark(std::uint64_t start) {
    const BelowSeam unscheduled;
    const std::scoped_lock lock{mutex_};
    return ends_.erase(start) != 0;
  }

  bool overlap(std::uint64_t start, std::uint64_t length) {
    const BelowSeam unscheduled;
    const std::scoped_lock lock{mutex_};
    return touches(start, length);
  }

 private:
  [[nodiscard]] bool touches(std::uint64_t start, std::uint64_t length) const {
    const auto after = ends_.lower_bound(start + length);
    return after != ends_.begin() && std::prev(after)->second > start;
  }

  std::mutex mutex_;
  std::map<std::uint64_t, std::uint64_t> ends_;  // By start.
};

}  // namespace verbsim::detail
