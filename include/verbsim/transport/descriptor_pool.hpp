#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/core/error.hpp>
#include <verbsim/core/fault_points.hpp>

namespace verbsim::transport {

namespace detail {
/// What PSM_MEMORY=normal gives.
inline constexpr std::uint64_t normal_pool = 1048576;
}  // namespace detail

/// A bounded pool that grows as it is used, and a fault point for `descriptor-exhaustion`. One
/// thread at a time may use it.
template <class Descriptor>
class DescriptorPool {
 public:
  /// `points`, usually Device::backend(), must outlive the pool. Throws Error unless the capacity
  /// is a power of two, which is PSM's rule. A fault rule may cap the pool at any figure, but one
  /// that enlarges it is held to the same rule.
  DescriptorPool(FaultPoints& points, std::string name,
                 std::uint64_t capacity = detail::normal_pool)
      : points_(&points), name_(std::move(name)), configured_(capacity) {
    const std::uint64_t actual = std::max(capacity, this->capacity());
    if (std::has_single_bit(actual)) return;
    if (actual != capacity) held_back();
    throw Error{
        {.call = "DescriptorPool",
         .code = EINVAL,
         .request = fmt::format("{} descriptors for {}", actual, name_),
         .limit = "that is not a power of two",
         .advice = fmt::format("Ask for {}.", std::bit_floor(actual) * 2 + (actual == 0 ? 1 : 0))}};
  }

  /// A value-initialised descriptor, whose address is stable. Throws Error when all are in use.
  Descriptor* acquire() {
    const std::uint64_t limit = points_->pool_acquiring(name_, configured_, in_use());
    if (in_use() >= limit) {
      throw Error{{.call = "DescriptorPool::acquire",
                   .code = ENOBUFS,
                   .request = fmt::format("all {} descriptors of {} are in use", limit, name_)}};
    }
    if (free_.empty()) return &storage_.emplace_back();
    Descriptor* descriptor = free_.back();
    free_.pop_back();
    return descriptor;
  }

  /// Takes back what `acquire` gave.
  void release(Descriptor* descriptor) {
    *descriptor = Descriptor{};
    free_.push_back(descriptor);
  }

  /// Tells a fault rule that its limit took effect, as when flow control makes someone wait.
  void held_back() const { points_->pool_held_back(name_); }

  /// As it was configured, or as a rule has changed it.
  [[nodiscard]] std::uint64_t capacity() const {
    return points_->pool_capacity(name_, configured_);
  }
  /// How many have been acquired and not released.
  [[nodiscard]] std::uint64_t in_use() const { return storage_.size() - free_.size(); }

 private:
  FaultPoints* points_;
  std::string name_;
  std::uint64_t configured_;
  std::deque<Descriptor> storage_;
  std::vector<Descriptor*> free_;
};

}  // namespace verbsim::transport
