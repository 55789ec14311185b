#include "preload/loaded_object.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <cstddef>
#include <span>

namespace verbsim::preload {
namespace {

template <class T>
T* at(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

struct DynamicSection {
  std::uintptr_t base;
  const Elf64_Dyn* entries;

  [[nodiscard]] std::uint64_t value(Elf64_Sxword tag) const {
    for (const Elf64_Dyn* entry = entries; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
    return 0;
  }

  /// The loader has added the base to some of the addresses.
  template <class T>
  [[nodiscard]] const T* table(Elf64_Sxword tag) const {
    const std::uint64_t address = value(tag);
    return at<const T>(address != 0 && address < base ? base + address : address);
  }

  [[nodiscard]] const char* version_needed_by(std::size_t symbol) const {
    const auto* versions = table<Elf64_Half>(DT_VERSYM);
    const auto* file = table<Elf64_Verneed>(DT_VERNEED);
    for (std::uint64_t files = value(DT_VERNEEDNUM); files > 0; --files) {
      std::uintptr_t place = reinterpret_cast<std::uintptr_t>(file) + file->vn_aux;
      for (unsigned i = 0; i < file->vn_cnt; ++i) {
        const auto* needed = at<const Elf64_Vernaux>(place);
        if (needed->vna_other == versions[symbol]) return table<char>(DT_STRTAB) + needed->vna_name;
        place += needed->vna_next;
      }
      file = at<const Elf64_Verneed>(reinterpret_cast<std::uintptr_t>(file) + file->vn_next);
    }
    return nullptr;
  }
};

bool same_name(const char* one, const char* other) {
  for (; *one != 0 && *one == *other; ++one) ++other;
  return *one == *other;
}

}  // namespace

void* function_beside(const void* inside, const char* name) {
  Dl_info place;
  link_map* object = nullptr;
  if (dladdr1(inside, &place, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0)
    return nullptr;
  const DynamicSection dynamic{object->l_addr, object->l_ld};
  // The numbers of buckets, of unhashed symbols and of Bloom filter words, and a shift.
  const auto* header = dynamic.table<std::uint32_t>(DT_GNU_HASH);
  const std::uint32_t* buckets = header + 4 + std::size_t{2} * header[2];
  const std::uint32_t* hashes = buckets + header[0];
  std::uint32_t hash = 5381;
  for (const char* c = name; *c != 0; ++c) hash = hash * 33 + static_cast<unsigned char>(*c);
  for (std::uint32_t index = buckets[hash % header[0]]; index >= header[1]; ++index) {
    const Elf64_Sym& symbol = dynamic.table<Elf64_Sym>(DT_SYMTAB)[index];
    if (symbol.st_shndx != SHN_UNDEF &&
        same_name(dynamic.table<char>(DT_STRTAB) + symbol.st_name, name))
      return at<void>(object->l_addr + symbol.st_value);
    // The lowest bit ends a bucket's chain.
    if ((hashes[index - header[1]] & 1U) != 0) break;
  }
  return nullptr;
}

void each_import(const dl_phdr_info& object, const std::function<void(const Import&)>& visit) {
  DynamicSection dynamic{object.dlpi_addr, nullptr};
  Elf64_Phdr relro{};
  for (const Elf64_Phdr& segment : std::span{object.dlpi_phdr, object.dlpi_phnum}) {
    if (segment.p_type == PT_DYNAMIC)
      dynamic.entries = at<Elf64_Dyn>(dynamic.base + segment.p_vaddr);
    if (segment.p_type == PT_GNU_RELRO) relro = segment;
  }
  if (dynamic.entries == nullptr) return;
  const auto* symbols = dynamic.table<Elf64_Sym>(DT_SYMTAB);
  const auto* names = dynamic.table<char>(DT_STRTAB);
  const auto scan = [&](Elf64_Sxword table, Elf64_Sxword size) {
    for (const Elf64_Rela& entry :
         std::span{dynamic.table<Elf64_Rela>(table), dynamic.value(size) / sizeof(Elf64_Rela)}) {
      const std::size_t index = ELF64_R_SYM(entry.r_info);
      if (index == 0 || symbols[index].st_shndx != SHN_UNDEF) continue;
      visit({at<void*>(dynamic.base + entry.r_offset), names + symbols[index].st_name,
             dynamic.version_needed_by(index), entry.r_offset - relro.p_vaddr < relro.p_memsz});
    }
  };
  scan(DT_JMPREL, DT_PLTRELSZ);
  scan(DT_RELA, DT_RELASZ);
}

}  // namespace verbsim::preload
