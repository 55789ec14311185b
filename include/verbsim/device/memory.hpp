#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <unordered_map>
#include <verbsim/device/objects.hpp>

namespace verbsim::detail::sim {

/// Why memory may not be touched; empty if it may.
using Violation = std::string;

inline std::byte* memory_at(std::uint64_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// An adapter's regions. Every byte that it reads or writes is checked here first.
class Memory {
 public:
  // Hosts start apart, so that using the wrong side's key fails.
  explicit Memory(int host) : next_index_(0x100 + static_cast<std::uint32_t>(host) * 0x400) {}

  Mr& add(const Mr& region) {
    std::uint32_t key = 0;
    do {
      ++next_index_;
      key = next_index_ << 8U | (next_index_ * 29 & 0xffU);
    } while (key == 0 || regions.contains(key));
    Mr& added = *regions.emplace(key, std::make_unique<Mr>(region)).first->second;
    added.lkey = added.rkey = added.handle = key;
    return added;
  }

  [[nodiscard]] Violation check(const ibv_pd* pd, std::uint32_t key, std::uint64_t address,
                                std::uint64_t length, unsigned access) const {
    const auto found = regions.find(key);
    if (found == regions.end()) return fmt::format("no region has key {:#x}", key);
    const Mr& region = *found->second;
    if (region.pd != pd) return fmt::format("region {:#x} is in another protection domain", key);
    if ((region.access & access) != access) {
      return fmt::format("region {:#x} lacks {}", key, access_name(access));
    }
    const std::uint64_t offset = address - reinterpret_cast<std::uintptr_t>(region.addr);
    if (offset > region.length) return fmt::format("the address is outside region {:#x}", key);
    if (length > region.length - offset) {
      return fmt::format("{} bytes at offset {} overrun region {:#x} of {} bytes", length, offset,
                         key, region.length);
    }
    return {};
  }

  /// Calls `visit` with each contiguous piece of a range of the list's bytes.
  template <class Visit>
  Violation walk(const ibv_pd* pd, std::span<const ibv_sge> list, std::uint64_t offset,
                 std::uint64_t length, unsigned access, Visit visit) const {
    for (const ibv_sge& sge : list) {
      if (length == 0) break;
      if (offset >= sge.length) {
        offset -= sge.length;
        continue;
      }
      Violation violation = check(pd, sge.lkey, sge.addr, sge.length, access);
      if (!violation.empty()) return violation;
      const std::uint64_t piece = std::min(length, sge.length - offset);
      visit(std::span{memory_at(sge.addr + offset), piece});
      offset = 0;
      length -= piece;
    }
    return {};
  }

  [[nodiscard]] Violation scatter(const ibv_pd* pd, std::span<const ibv_sge> list,
                                  std::uint64_t offset, std::span<const std::byte> bytes) const {
    return walk(pd, list, offset, bytes.size(), IBV_ACCESS_LOCAL_WRITE,
                [&](std::span<std::byte> piece) {
                  std::memcpy(piece.data(), bytes.data(), piece.size());
                  bytes = bytes.subspan(piece.size());
                });
  }

  static const char* access_name(unsigned access) {
    switch (access) {
      case IBV_ACCESS_REMOTE_WRITE: return "IBV_ACCESS_REMOTE_WRITE";
      case IBV_ACCESS_REMOTE_READ: return "IBV_ACCESS_REMOTE_READ";
      case IBV_ACCESS_REMOTE_ATOMIC: return "IBV_ACCESS_REMOTE_ATOMIC";
      default: return "IBV_ACCESS_LOCAL_WRITE";
    }
  }

  std::unordered_map<std::uint32_t, std::unique_ptr<Mr>> regions;

 private:
  std::uint32_t next_index_;
};

}  // namespace verbsim::detail::sim
