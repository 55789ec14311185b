#pragma once

#include <endian.h>
#include <linux/types.h>
#include <sys/mman.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <verbsim/core/detail/pages.hpp>

namespace verbsim::mlx5 {

/// What a program shares with the adapter for one queue: a page that stands for the UAR and holds
/// the doorbell record, and then the ring.
class RingMemory {
 public:
  /// Throws std::bad_alloc.
  explicit RingMemory(std::size_t ring_bytes) {
    const std::size_t size = detail::page_size + ring_bytes;
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc{};
    pages_ = {static_cast<std::byte*>(pages), size};
  }
  RingMemory(const RingMemory&) = delete;
  RingMemory& operator=(const RingMemory&) = delete;
  ~RingMemory() { munmap(pages_.data(), pages_.size()); }

  [[nodiscard]] std::span<std::byte> ring() const { return pages_.subspan(detail::page_size); }

  /// The CQ's doorbell and the BlueFlame registers are in its first half.
  [[nodiscard]] std::byte* uar() const { return pages_.data(); }

  [[nodiscard]] __be32* record() const {
    return reinterpret_cast<__be32*>(&pages_[detail::page_size / 2]);
  }

  [[nodiscard]] std::uint32_t read_record(std::size_t word) const {
    return be32toh(std::atomic_ref{record()[word]}.load(std::memory_order_acquire));
  }

  void write_record(std::size_t word, std::uint32_t value) const {
    std::atomic_ref{record()[word]}.store(htobe32(value), std::memory_order_release);
  }

 private:
  std::span<std::byte> pages_;
};

}  // namespace verbsim::mlx5
