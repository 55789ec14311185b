#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <verbsim/core/detail/pinned_pages.hpp>
#include <verbsim/core/detail/thread_guard.hpp>

#include "preload/hooks.hpp"
#include "preload/pages/address_space.hpp"
#include "preload/pages/page_table.hpp"

namespace verbsim::preload::pages {

/// Keeps one process's registered pages within its adapter's reach. It is never destroyed.
class Keeper final : public detail::PageKeeper {
 public:
  /// Null until the process has opened a device.
  static inline std::atomic<Keeper*> current = nullptr;

  /// The adapter touches memory only while it holds `lock`.
  Keeper(detail::ThreadGuard& lock, bool simulated)
      : adapter_lock(lock), keeps_contents(simulated) {}

  std::shared_ptr<detail::PinnedPages> pin(std::uint64_t address, std::uint64_t length) override {
    watch_own_stack();
    return std::make_shared<PageTable::Pin>(table, Range::around(address, length));
  }

  void copy_restricted(std::span<std::byte> to, const std::byte* from) override {
    const Nested nested;
    for (std::size_t done = 0; done < to.size();) {
      std::array<std::byte, 4096> buffer{};
      const std::span part = std::span{buffer}.first(std::min(buffer.size(), to.size() - done));
      space.read(part, reinterpret_cast<std::uintptr_t>(from) + done);
      space.write(reinterpret_cast<std::uintptr_t>(to.data()) + done, part);
      done += part.size();
    }
  }

  void note_fault(std::span<const std::byte> bytes) override {
    const std::scoped_lock lock{table};
    table.each_visible(Range::around(reinterpret_cast<std::uintptr_t>(bytes.data()), bytes.size()),
                       [](PageTable::Pin& pin, Range /*part*/) { pin.restrict(); });
  }

  detail::ThreadGuard& adapter_lock;
  /// False on a real device, where only the checker needs to know what has gone.
  bool keeps_contents;
  PageTable table;
  AddressSpace space;  // Under `adapter_lock`.
  /// Hears of addresses that have lost pinned pages. It may allocate.
  std::function<void(Range)> on_loss;
};

}  // namespace verbsim::preload::pages
