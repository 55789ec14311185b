#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <cerrno>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <unordered_map>
#include <verbsim/core/units.hpp>
#include <verbsim/profile/detail/admission.hpp>

namespace verbsim::detail::model {

/// What one object pins.
struct Charge {
  std::uint64_t bytes = 0;
  /// The context that the object takes a doorbell record from, if it takes one.
  const ibv_context* doorbell = nullptr;
};

/// An object holds this, so its charge is refunded however the object ends.
using Pin = std::shared_ptr<const void>;

/// One process's pinned memory, counted as Linux does: overlapping ranges each pay in full.
/// It must outlive its pins.
class PinnedMemory {
 public:
  [[nodiscard]] std::uint64_t in_use() const { return in_use_; }

  /// 0, or the errno with which `call` must fail.
  [[nodiscard]] int admit(std::string_view call, const Charge& charge) const {
    const std::uint64_t bytes = cost(charge);
    return bytes != 0 && check_limits ? check_limits(call, bytes) : 0;
  }

  [[nodiscard]] Pin pin(const Charge& charge) {
    in_use_ += cost(charge);
    if (charge.doorbell != nullptr) ++doorbells_[charge.doorbell];
    return {this, [this, charge](const void*) { refund(charge); }};
  }

  /// What the kernel says to `bytes` more, with that RLIMIT_MEMLOCK.
  [[nodiscard]] Refusal refusal(std::string_view call, std::uint64_t bytes,
                                std::uint64_t limit) const {
    if (in_use_ + bytes <= limit) return {};
    return {limit == 0 ? EPERM : ENOMEM,
            fmt::format("{} pins {}, with {} of {} in use", call, size_text(bytes),
                        size_text(in_use_), size_text(limit))};
  }

  /// Returns an errno value. It is a function because a rule's limit may apply to only some calls.
  std::function<int(std::string_view call, std::uint64_t bytes)> check_limits;

 private:
  static constexpr std::uint64_t records_per_page = 64;

  [[nodiscard]] std::uint64_t cost(const Charge& charge) const {
    if (charge.doorbell == nullptr) return charge.bytes;
    const auto found = doorbells_.find(charge.doorbell);
    const bool opens_a_page = found == doorbells_.end() || found->second % records_per_page == 0;
    return charge.bytes + (opens_a_page ? page_size : 0);
  }

  void refund(const Charge& charge) {
    if (charge.doorbell != nullptr && --doorbells_[charge.doorbell] == 0)
      doorbells_.erase(charge.doorbell);
    in_use_ -= cost(charge);
  }

  std::uint64_t in_use_ = 0;
  std::unordered_map<const ibv_context*, std::uint64_t> doorbells_;
};

}  // namespace verbsim::detail::model
