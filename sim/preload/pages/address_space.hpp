// This process's memory, as /proc shows it.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <verbsim/core/detail/dma.hpp>
#include <verbsim/core/detail/kept_file.hpp>

#include "preload/pages/raw_memory.hpp"

namespace verbsim::preload::pages {

struct Mapping {
  Range range;
  int protection = PROT_NONE;
  bool shared = false;
  std::uint64_t offset = 0;
  detail::FileId file{};
};

/// For one thread at a time. It opens its files at once, as the program may later call chroot or
/// drop its privileges.
class AddressSpace {
 public:
  void close() {
    mappings_ = {};
    memory_ = {};
  }

  /// Visits the parts of the mappings that lie in `range`, in order.
  template <class Visit>
  void each_mapping(Range range, Visit visit) const {
    std::array<char, 4096> text{};
    std::array<char, 128> line{};  // The path that follows is of no use.
    std::size_t length = 0;
    const int fd = mappings_.fd();
    for (long at = 0, got = 0; (got = syscall(SYS_pread64, fd, text.data(), text.size(), at)) > 0;
         at += got) {
      for (const char c : std::span{text}.first(static_cast<std::size_t>(got))) {
        if (length < line.size()) line.at(length++) = c;
        if (c != '\n') continue;
        Mapping mapping = parse({line.data(), std::exchange(length, 0)});
        if (mapping.range.start >= range.end) return;
        const Range part = mapping.range.within(range);
        mapping.offset += part.start - mapping.range.start;
        mapping.range = part;
        if (!part.empty()) visit(mapping);
      }
    }
  }

  /// Whatever the pages' protection. Bytes that cannot be read are left as they are.
  void read(std::span<std::byte> into, std::uint64_t from) const {
    for (const int fd = memory_.fd(); !into.empty();) {
      const long got = syscall(SYS_pread64, fd, into.data(), into.size(), from);
      const std::size_t done =
          got > 0 ? static_cast<std::size_t>(got) : rest_of_page(from, into.size());
      if (got <= 0) force(from, done, into.data(), detail::memory_at(from));
      into = into.subspan(done);
      from += done;
    }
  }

  /// Whatever the pages' protection. Bytes that are not mapped are skipped.
  void write(std::uint64_t to, std::span<const std::byte> bytes) const {
    for (const int fd = memory_.fd(); !bytes.empty();) {
      const long put = syscall(SYS_pwrite64, fd, bytes.data(), bytes.size(), to);
      const std::size_t done =
          put > 0 ? static_cast<std::size_t>(put) : rest_of_page(to, bytes.size());
      if (put <= 0) force(to, done, detail::memory_at(to), bytes.data());
      bytes = bytes.subspan(done);
      to += done;
    }
  }

 private:
  static detail::KeptFile open_own(const char* path, int flags) {
    return detail::KeptFile{
        detail::File{static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC))}};
  }

  static std::size_t rest_of_page(std::uint64_t address, std::size_t most) {
    return std::min<std::size_t>(most, page_bytes() - address % page_bytes());
  }

  /// As in "7f10-7f20 rw-s 00001000 00:01 57".
  static Mapping parse(std::string_view line) {
    const auto number = [&line](int base) {
      std::uint64_t value = 0;
      const char* end = std::from_chars(line.begin(), line.end(), value, base).ptr;
      line = {std::min(end + 1, line.end()), line.end()};
      return value;
    };
    Mapping mapping{{number(16), number(16)}};
    mapping.protection = (line[0] == 'r' ? PROT_READ : 0) | (line[1] == 'w' ? PROT_WRITE : 0) |
                         (line[2] == 'x' ? PROT_EXEC : 0);
    mapping.shared = line[3] == 's';
    line.remove_prefix(5);
    mapping.offset = number(16);
    const auto major_number = static_cast<unsigned>(number(16));
    const auto minor_number = static_cast<unsigned>(number(16));
    mapping.file = {makedev(major_number, minor_number), number(10)};
    return mapping;
  }

  /// The kernel will not write a read-only shared mapping for us, so the protection of the page at
  /// `address` is lifted for the moment of the copy.
  void force(std::uint64_t address, std::size_t size, std::byte* to, const std::byte* from) const {
    const int needed = to == detail::memory_at(address) ? PROT_READ | PROT_WRITE : PROT_READ;
    const Range page = Range::around(address, 1);
    if (!detail::is_mapped(address, 1)) return;
    int protection = needed;
    each_mapping(page, [&](const Mapping& mapping) { protection = mapping.protection; });
    const bool lifts = (protection & needed) != needed;
    if (lifts && syscall(SYS_mprotect, page.start, page.size(), protection | needed) != 0) return;
    detail::attempt_dma([&] { std::copy_n(from, size, to); });
    if (lifts) syscall(SYS_mprotect, page.start, page.size(), protection);
  }

  detail::KeptFile mappings_ = open_own("/proc/self/maps", O_RDONLY);
  detail::KeptFile memory_ = open_own("/proc/self/mem", O_RDWR);
};

}  // namespace verbsim::preload::pages
