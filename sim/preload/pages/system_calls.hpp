// What each system call does to the pages under a region.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

#include "preload/pages/change.hpp"

namespace verbsim::preload::pages {

using Arguments = std::array<std::uint64_t, 6>;

/// Null for a call that cannot change pinned pages.
constexpr const char* name_of_change(long number) {
  switch (number) {
    case SYS_brk: return "brk";
    case SYS_fallocate: return "fallocate";
    case SYS_ftruncate: return "ftruncate";
    case SYS_madvise: return "madvise";
    case SYS_mmap: return "mmap";
    case SYS_mprotect: return "mprotect";
    case SYS_mremap: return "mremap";
    case SYS_munmap: return "munmap";
    case SYS_pkey_mprotect: return "pkey_mprotect";
    case SYS_shmat: return "shmat";
    case SYS_shmdt: return "shmdt";
    case SYS_truncate: return "truncate";
    default: return nullptr;
  }
}

/// The pages at these offsets are about to leave the file.
inline void save_file(Change& change, detail::FileId file, Range offsets) {
  if (file.inode == 0 || !change.may_concern_files()) return;
  change.each_mapping({0, UINT64_MAX}, [&](const Mapping& mapping) {
    const Range part = offsets.within({mapping.offset, mapping.offset + mapping.range.size()});
    const std::uint64_t shift = mapping.range.start - mapping.offset;
    if (mapping.file == file && !part.empty())
      change.save_from_file({part.start + shift, part.end + shift});
  });
}

class SystemCall {
 public:
  /// Make it before the call.
  SystemCall(Change& change, long number, const Arguments& arguments)
      : change_(change), number_(number), arguments_(arguments) {
    const auto& [first, second, third, fourth, fifth, sixth] = arguments;
    switch (number) {
      case SYS_munmap: change.save(pages()); break;
      case SYS_mmap: change.save((fourth & MAP_FIXED) != 0 ? pages() : Range{}); break;
      case SYS_mremap: prepare_to_remap(); break;
      case SYS_madvise: prepare_for_advice(static_cast<int>(third)); break;
      case SYS_mprotect:
        if ((~third & (PROT_READ | PROT_WRITE)) != 0) change.restrict(pages());
        break;
      case SYS_pkey_mprotect: change.restrict(pages()); break;
      case SYS_brk:
        change.save_copy({page_after(first), first != 0 ? page_after(heap_end()) : 0});
        break;
      case SYS_shmat: prepare_to_attach(); break;
      case SYS_shmdt: prepare_to_detach(); break;
      case SYS_ftruncate:
        save_file(change, detail::file_id(static_cast<int>(first)),
                  {page_after(second), UINT64_MAX});
        break;
      case SYS_truncate: save_file(change, file_at(first), {page_after(second), UINT64_MAX}); break;
      default:
        if ((second & FALLOC_FL_PUNCH_HOLE) == 0) break;
        save_file(change, detail::file_id(static_cast<int>(first)),
                  {page_after(third), Range::around(third + fourth, 0).start});
    }
  }

  /// `result` is -1 if the call failed.
  void finish(long result) {
    if (number_ == SYS_brk) {
      change_.lose({page_after(heap_end()), UINT64_MAX});
    } else if (result == -1) {
      // madvise acts on the rest of a range that has a hole.
      if (number_ == SYS_madvise && errno == ENOMEM) change_.lose();
    } else {
      change_.lose();
      if (number_ == SYS_madvise && static_cast<int>(arguments_[2]) == MADV_FREE)
        change_.keep_resident(pages());
      if (number_ == SYS_mremap) change_.move(kept_by_remap(), static_cast<std::uint64_t>(result));
    }
  }

 private:
  static std::uint64_t page_after(std::uint64_t address) {
    return detail::round_up(address, page_bytes());
  }
  static std::uint64_t heap_end() { return static_cast<std::uint64_t>(syscall(SYS_brk, 0L)); }

  static detail::FileId file_at(std::uint64_t path) {
    struct stat status{};
    syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0);
    return {status.st_dev, status.st_ino};
  }

  [[nodiscard]] Range pages() const { return Range::around(arguments_[0], arguments_[1]); }
  [[nodiscard]] Range kept_by_remap() const {
    return Range::around(arguments_[0], std::min(arguments_[1], arguments_[2]));
  }

  void prepare_to_remap() {
    change_.concerns(kept_by_remap());
    change_.save({kept_by_remap().end, pages().end});
    if ((arguments_[3] & MREMAP_FIXED) != 0)
      change_.save(Range::around(arguments_[4], arguments_[2]));
  }

  void prepare_for_advice(int advice) {
    constexpr int dont_need_locked = 24;
    constexpr int install_guard = 102;
    if (advice == MADV_REMOVE) change_.save_copy(pages());
    if (advice == install_guard) change_.save(pages());
    if ((advice != MADV_DONTNEED && advice != dont_need_locked) || !change_.concerns(pages()))
      return;
    // A shared mapping finds the same pages again.
    change_.each_mapping(pages(), [&](const Mapping& mapping) {
      if (!mapping.shared) change_.save_copy(mapping.range);
    });
  }

  void prepare_to_attach() {
    shmid_ds segment{};
    if ((arguments_[2] & SHM_REMAP) != 0 &&
        shmctl(static_cast<int>(arguments_[0]), IPC_STAT, &segment) == 0)
      change_.save(Range::around(Range::around(arguments_[1], 0).start, segment.shm_segsz));
  }

  /// mprotect may have split the segment's mapping.
  void prepare_to_detach() {
    const std::uint64_t start = arguments_[0];
    if (!change_.concerns({start, UINT64_MAX})) return;
    Range attached{start, start};
    detail::FileId segment;
    change_.each_mapping({start, UINT64_MAX}, [&](const Mapping& mapping) {
      if (mapping.range.start == start) segment = mapping.file;
      if (mapping.shared && mapping.file == segment && mapping.range.start == attached.end &&
          mapping.offset == attached.size())
        attached.end = mapping.range.end;
    });
    change_.save(attached);
  }

  Change& change_;
  long number_;
  Arguments arguments_;
};

}  // namespace verbsim::preload::pages
