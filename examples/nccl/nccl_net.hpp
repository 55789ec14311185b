// The InfiniBand transport of an unmodified libnccl, through the interface of NCCL's network
// plugins.
#pragma once

#include <dlfcn.h>
#include <elf.h>
#include <link.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace nccl {

using Result = int;                    // 0 is success.
using Handle = std::array<char, 128>;  // What a listener hands to its peer.
inline constexpr int host_memory = 1;

struct Config {
  int traffic_class = -1;
};

struct VirtualDevice {
  int count = 0;
  std::array<int, 8> devices{};
};

/// The layout of ncclNet_v12_t, as far as it is needed here.
struct Net {
  const char* name;
  Result (*init)(void** context, std::uint64_t communicator, Config*, void* logger, void* profiler);
  Result (*devices)(int* count);
  void* get_properties;
  Result (*listen)(void* context, int device, Handle*, void** listener);
  Result (*connect)(void* context, int device, Handle*, void** connection, void** offload);
  Result (*accept)(void* listener, void** connection, void** offload);
  Result (*reg_mr)(void* connection, void* data, std::size_t size, int memory, void** region);
  void* reg_mr_dma_buf;
  Result (*dereg_mr)(void* connection, void* region);
  Result (*isend)(void* connection, void* data, std::size_t size, int tag, void* region,
                  void* profile, void** request);
  Result (*irecv)(void* connection, int count, void** data, std::size_t* sizes, int* tags,
                  void** regions, void** profiles, void** request);
  void* iflush;
  Result (*test)(void* request, int* done, int* sizes);
  Result (*close_send)(void* connection);
  Result (*close_recv)(void* connection);
  Result (*close_listen)(void* listener);
  void* get_device_mr;
  void* irecv_consumed;
  Result (*make_virtual_device)(int* device, VirtualDevice*);
};

template <class Item>
std::vector<Item> read_items(std::istream& file, std::uint64_t offset, std::uint64_t bytes) {
  std::vector<Item> items(bytes / sizeof(Item));
  file.seekg(static_cast<std::streamoff>(offset));
  file.read(reinterpret_cast<char*>(items.data()), static_cast<std::streamsize>(bytes));
  return items;
}

/// dlsym finds only what a library exports, so this reads the file's whole symbol table.
inline std::uint64_t offset_of(const char* library, std::string_view symbol) {
  std::ifstream file{library, std::ios::binary};
  const auto header = read_items<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr)).front();
  const auto sections =
      read_items<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (const Elf64_Shdr& table : sections) {
    if (table.sh_type != SHT_SYMTAB) continue;
    const Elf64_Shdr& strings = sections.at(table.sh_link);
    const auto names = read_items<char>(file, strings.sh_offset, strings.sh_size);
    for (const Elf64_Sym& entry : read_items<Elf64_Sym>(file, table.sh_offset, table.sh_size)) {
      if (&names.at(entry.st_name) == symbol) return entry.st_value;
    }
  }
  throw std::runtime_error{std::string{library} + " is stripped, or has no " + std::string{symbol}};
}

inline const Net& load_infiniband_transport(const char* path) {
  void* library = dlopen(path, RTLD_NOW);
  link_map* loaded = nullptr;
  if (library == nullptr || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0)
    throw std::runtime_error{dlerror()};  // NOLINT(concurrency-mt-unsafe)
  int version = 0;
  if (void* get_version = dlsym(library, "ncclGetVersion"))
    reinterpret_cast<Result (*)(int*)>(get_version)(&version);
  // The table's layout changes between releases.
  if (version / 100 != 232) throw std::runtime_error{std::string{path} + " is not NCCL 2.32"};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return *reinterpret_cast<const Net*>(loaded->l_addr + offset_of(loaded->l_name, "ncclNetIb"));
}

}  // namespace nccl
