#pragma once

#include <fcntl.h>
#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <verbsim/core/detail/c_process.hpp>
#include <verbsim/device/registration.hpp>

// Regions of a dma-buf. Any descriptor that can be mapped stands in for one.
namespace verbsim::detail::sim {

struct DmabufRange {
  int fd = -1;
  std::uint64_t offset = 0;
  std::size_t length = 0;
};

/// In the kernel's order, since libraries probe with a descriptor of -1 and expect EBADF.
inline Refusal check_dmabuf(const Profile& profile, const DmabufRange& range, std::uint64_t iova,
                            unsigned access) {
  const char* probe = range.fd == -1 ? probe_note : "";
  if (profile.gpu_memory != GpuMemory::dmabuf)
    return {EOPNOTSUPP, fmt::format("the profile's gpu_memory is not \"dma-buf\"{}", probe)};
  if ((range.offset - iova) % page_size != 0)
    return {EINVAL, "the offset and the iova lie differently within a page"};
  if (auto no = check_access(profile, access & ~unsigned{IBV_ACCESS_ON_DEMAND})) return no;
  struct stat file{};
  if (fstat(range.fd, &file) != 0)
    return {EBADF, fmt::format("the descriptor is not open{}", probe)};
  const auto size = S_ISCHR(file.st_mode) ? unlimited : static_cast<std::uint64_t>(file.st_size);
  if (range.length == 0 || !lies_within(range.offset, range.length, 0, size)) {
    return {EINVAL, fmt::format("{} bytes at offset {} are not within the dma-buf", range.length,
                                range.offset)};
  }
  return over_limit(profile, "bytes in a region", range.length, profile.max_region);
}

/// Null sets errno. The mapping keeps the memory, whatever becomes of the descriptor.
inline std::shared_ptr<std::byte> map_dmabuf(const DmabufRange& range, bool writable) {
  const std::uint64_t skipped = range.offset % static_cast<std::uint64_t>(getpagesize());
  const std::size_t size = skipped + range.length;
  void* pages = mmap(nullptr, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, range.fd,
                     static_cast<off_t>(range.offset - skipped));
  if (pages == MAP_FAILED) return nullptr;
  return {static_cast<std::byte*>(pages) + skipped,
          [pages, size](std::byte* /*start*/) { munmap(pages, size); }};
}

/// Its pages are the exporter's, and do not count against RLIMIT_MEMLOCK.
inline ibv_mr* reg_dmabuf_mr(AdapterState& adapter, Pd& pd, const DmabufRange& range,
                             std::uint64_t iova, unsigned access) {
  constexpr const char* call = "ibv_reg_dmabuf_mr";
  Refusal no = check_dmabuf(adapter.profile, range, iova, access);
  if (!no) {
    no = room_for(pd.context, call, "regions", adapter.memory.region_count(),
                  adapter.profile.max_mr);
  }
  if (no) return refuse_object(adapter, call, no);
  auto region =
      std::make_unique<Mr>(Mr{{pd.context, &pd, memory_at(range.offset), range.length, 0, 0, 0},
                              access & ~unsigned{IBV_ACCESS_ON_DEMAND},
                              iova});
  region->dmabuf = map_dmabuf(range, (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0);
  if (!region->dmabuf) {
    return refuse_object(
        adapter, call, {EINVAL, fmt::format("mapping the descriptor gives {}", errno_name(errno))});
  }
  return &enrol(adapter, std::move(region), unused_key(adapter));
}

}  // namespace verbsim::detail::sim
