// Each process on a fabric shows itself in a slot of its host's file, of which it is the only
// writer. A later process takes over a dead one's slot, and counts on from where that one stopped.
#pragma once

#include <fmt/format.h>
#include <sys/types.h>
#include <unistd.h>
#include <memory>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <system_error>
#include <vector>
#include <verbsim/core/detail/pages.hpp>
#include <verbsim/model/counters.hpp>
#include "live/journal.hpp"

namespace verbsim::live {

/// The file after the last host's is for those who write views of sysfs.
inline constexpr int viewers = model::most_hosts;

struct Slot {
  static constexpr std::size_t most = 1U << 14U;
  static constexpr std::uint64_t canary = 0x5107'c0de'5107'c0de;

  static std::size_t stride() {
    return detail::round_up(sizeof(Slot), static_cast<std::size_t>(getpagesize()));
  }

  [[nodiscard]] std::string program() const {
    const auto copy = name;
    return {copy.data(), strnlen(copy.data(), copy.size())};
  }

  /// False if nobody has claimed it, or its process has overrun a buffer into it.
  [[nodiscard]] bool is_intact() const { return first_canary == canary && last_canary == canary; }

  std::atomic<std::uint64_t> first_canary;
  std::atomic<std::uint32_t> member;  // Of the meeting place.
  std::atomic<pid_t> pid;
  std::atomic<std::int64_t> rank;      // Or -1.
  std::atomic<std::uint64_t> applied;  // How many of the journal's entries.
  std::array<char, 32> name;
  model::HostCounters counters;
  std::atomic<std::uint64_t> last_canary;
};

struct SlotId {
  int host = 0;
  std::size_t index = 0;

  [[nodiscard]] std::string file() const { return fmt::format("slots-{}", host); }
  [[nodiscard]] std::string file_of_qps() const { return fmt::format("qps-{}-{}", host, index); }
  [[nodiscard]] std::string doorbell() const { return fmt::format("doorbell-{}", index); }
  [[nodiscard]] std::uint64_t lock() const {
    return static_cast<std::uint64_t>(host) * Slot::most + index;
  }
};

/// The hosts that have ever had a process, and perhaps `viewers`.
inline std::vector<int> files_of_slots(const Journal& journal) {
  std::vector<int> hosts;
  for (unsigned host = 0; host <= viewers; ++host) {
    if ((journal.board().slot_files.at(host / 64) >> host % 64 & 1U) != 0)
      hosts.push_back(static_cast<int>(host));
  }
  return hosts;
}

class OwnSlot {
 public:
  /// It is held for as long as the journal is open. Throws std::system_error.
  OwnSlot(const Journal& journal, int host) : id{host} {
    while (!journal.lock(id.lock())) {
      if (++id.index == Slot::most)
        throw std::system_error(ENOSPC, std::generic_category(), "the host is full");
    }
    const detail::File file = open_shared(journal.folder(), id.file(), O_RDWR | O_CREAT);
    reserve(file, id.index * Slot::stride(), Slot::stride());
    mapping_ = {file, id.index * Slot::stride(), Slot::stride()};
    if (!slot().is_intact()) std::construct_at(&slot());
    unlinkat(journal.folder(), id.file_of_qps().c_str(), 0);
    for (auto& by_adapter : slot().counters.objects) {
      for (model::ObjectCount& count : by_adapter) count = 0;
    }
    slot().applied = 0;
    slot().pid = getpid();
    slot().name = {};
    std::string_view{program_invocation_short_name}.copy(slot().name.data(), slot().name.size());
    slot().first_canary = slot().last_canary = Slot::canary;
    const auto number = static_cast<unsigned>(host);
    journal.board().slot_files.at(number / 64) |= std::uint64_t{1} << number % 64;
    ++journal.board().slots_claimed;
  }

  [[nodiscard]] Slot& slot() const { return *mapping_.as<Slot>(); }
  /// In a forked child.
  void abandon() const { mapping_.detach(); }

  SlotId id;

 private:
  Mapping mapping_;
};

/// The slots of one host, to read.
class SlotTable {
 public:
  SlotTable(const Journal& journal, int host) : journal_(journal), host_(host) {}

  /// Gives `visit` each slot and its id, those of dead processes too.
  template <class Visit>
  void each(Visit visit) {
    refresh();
    for (std::size_t index = 0; index < mapping_.size() / Slot::stride(); ++index) {
      const Slot& slot = *mapping_.as<const Slot>(index * Slot::stride());
      if (slot.is_intact()) visit(slot, SlotId{host_, index});
    }
  }

  /// Leaves out the slot that is held through this table's own journal.
  template <class Visit>
  void each_alive(Visit visit) {
    each([&](const Slot& slot, SlotId id) {
      if (journal_.is_locked(id.lock())) visit(slot, id);
    });
  }

 private:
  void refresh() {
    const std::uint32_t claimed = journal_.board().slots_claimed;
    if (claimed == claimed_) return;
    try {
      const detail::File file = open_shared(journal_.folder(), SlotId{host_}.file(), O_RDWR);
      if (size_of(file) > mapping_.size()) mapping_ = {file, 0, size_of(file), PROT_READ};
      claimed_ = claimed;
    } catch (const std::system_error& failure) {
      // After any other failure, such as a lack of descriptors, the next call tries again.
      if (failure.code() == std::errc::no_such_file_or_directory) claimed_ = claimed;
    }
  }

  const Journal& journal_;
  int host_;
  Mapping mapping_;
  std::uint32_t claimed_ = 0;
};

}  // namespace verbsim::live
