#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace verbsim::detail::sim {

/// A queued request's buffers. Most have one, which then needs no allocation.
class SgeList {
 public:
  void assign(std::span<const ibv_sge> list) {
    count_ = list.size();
    if (count_ == 1) {
      only_ = list.front();
      length_ = only_.length;
    } else {
      assign_several(list);
    }
  }

  [[nodiscard]] std::span<const ibv_sge> view() const {
    return {count_ == 1 ? &only_ : several_.data(), count_};
  }
  /// Null unless there is just one.
  [[nodiscard]] const ibv_sge* only() const { return count_ == 1 ? &only_ : nullptr; }
  /// In bytes.
  [[nodiscard]] std::uint64_t length() const { return length_; }

 private:
  [[gnu::noinline]] void assign_several(std::span<const ibv_sge> list) {
    several_.assign(list.begin(), list.end());
    length_ = 0;
    for (const ibv_sge& sge : list) length_ += sge.length;
  }

  std::size_t count_ = 0;
  std::uint64_t length_ = 0;
  ibv_sge only_{};
  std::vector<ibv_sge> several_;
};

}  // namespace verbsim::detail::sim
