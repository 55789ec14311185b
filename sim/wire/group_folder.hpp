#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#include <unistd.h>
#include <charconv>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>
#include <verbsim/device/wire.hpp>
#include "wire/meeting_place.hpp"

namespace verbsim::detail::shared {

/// Multicast groups across processes: a folder for each in the meeting place, with an entry whose
/// name describes each member.
class GroupFolder {
 public:
  explicit GroupFolder(const MeetingPlace& place) : place_(place) {}

  void set_membership(const GidBytes& group, sim::Member member, bool joined) const {
    const std::string folder = name_of(group);
    const std::uint64_t packed = static_cast<std::uint64_t>(member.host) << 32U |
                                 std::uint64_t{member.port_index} << 24U | member.qp;
    const std::string entry = fmt::format("{}/{}", folder, packed);
    if (!joined) {
      unlinkat(place_.folder(), entry.c_str(), 0);
      return;
    }
    if (mkdirat(place_.folder(), folder.c_str(), 0777) == 0)
      fchmodat(place_.folder(), folder.c_str(), 0777, 0);
    [[maybe_unused]] const int made_unless_present = symlinkat(".", place_.folder(), entry.c_str());
  }

  /// Clears away the entries of processes that have died.
  [[nodiscard]] std::vector<sim::Member> members(const GidBytes& group) const {
    // openat() would be a cancellation point.
    const auto fd = static_cast<int>(syscall(SYS_openat, place_.folder(), name_of(group).c_str(),
                                             O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const std::unique_ptr<DIR, int (*)(DIR*)> listing{fd >= 0 ? fdopendir(fd) : nullptr, closedir};
    std::vector<sim::Member> found;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the stream is this call's alone.
    while (const dirent* entry = listing ? readdir(listing.get()) : nullptr) {
      const std::string_view name = std::data(entry->d_name);
      std::uint64_t packed = 0;
      if (std::from_chars(name.begin(), name.end(), packed).ec != std::errc{}) continue;
      const sim::Member member{static_cast<int>(packed >> 32U),
                               static_cast<std::uint8_t>(packed >> 24U),
                               static_cast<std::uint32_t>(packed & qp_mask)};
      if (place_.is_alive(place_.owner_of(member.qp / block_size))) {
        found.push_back(member);
      } else {
        unlinkat(fd, std::data(entry->d_name), 0);
      }
    }
    return found;
  }

 private:
  static std::string name_of(const GidBytes& group) {
    return fmt::format("group-{:02x}", fmt::join(group, ""));
  }

  const MeetingPlace& place_;
};

}  // namespace verbsim::detail::shared
