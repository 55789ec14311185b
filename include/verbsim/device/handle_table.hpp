#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

namespace verbsim::detail::sim {

/// The numbers by which the kernel knows one context's objects. All types share them, and a new
/// object gets the lowest that is free.
class HandleTable {
 public:
  std::uint32_t add(const void* object) {
    if (free_.empty()) {
      objects_.push_back(object);
      return static_cast<std::uint32_t>(objects_.size() - 1);
    }
    const std::uint32_t handle = free_.top();
    free_.pop();
    objects_[handle] = object;
    return handle;
  }

  void remove(std::uint32_t handle) {
    objects_[handle] = nullptr;
    free_.push(handle);
  }

  /// Null for a handle that is not in use.
  [[nodiscard]] const void* find(std::uint32_t handle) const {
    return handle < objects_.size() ? objects_[handle] : nullptr;
  }

 private:
  std::vector<const void*> objects_;
  std::priority_queue<std::uint32_t, std::vector<std::uint32_t>, std::greater<>> free_;
};

}  // namespace verbsim::detail::sim
