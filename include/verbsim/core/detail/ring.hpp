#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace verbsim::detail {

/// A work queue's storage. Unlike std::deque it costs nothing while unused, and it recycles its
/// elements with their buffers, so steady traffic does not allocate.
template <class T>
class Ring {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  T& operator[](std::size_t index) { return slots_[(head_ + index) & (capacity_ - 1)]; }
  T& front() { return slots_[head_]; }

  /// The new last element, which still holds whatever it held before.
  T& extend() {
    if (size_ == capacity_) grow();
    return (*this)[size_++];
  }

  void pop_front() {
    head_ = (head_ + 1) & (capacity_ - 1);
    --size_;
  }

  void truncate(std::size_t size) { size_ = size; }

 private:
  [[gnu::cold, gnu::noinline]] void grow() {
    std::ranges::rotate(slots_, slots_.begin() + static_cast<std::ptrdiff_t>(head_));
    slots_.resize(std::max<std::size_t>(2, 2 * size_));
    capacity_ = slots_.size();
    head_ = 0;
  }

  std::vector<T> slots_;
  std::size_t capacity_ = 0;  // `slots_.size()`, which takes a division.
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

}  // namespace verbsim::detail
