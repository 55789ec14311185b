#include "preload/unknown_functions.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <string_view>
#include <utility>
#include <vector>
#include <verbsim/core/detail/pages.hpp>

#include "c_api/provider_table.hpp"
#include "c_api/routing.hpp"
#include "preload/harmless_functions.hpp"
#include "preload/loaded_object.hpp"
#include "preload/run.hpp"

namespace verbsim::preload {
namespace {

/// Verbs take only integers and pointers, and arguments that a function lacks do no harm.
using Word = std::uintptr_t;
using AnyFunction = Word(Word, Word, Word, Word, Word, Word, Word, Word);

struct UnknownFunction {
  std::atomic<AnyFunction*> real;
  std::atomic<const char*> name;
  std::atomic_flag announced;
};

constinit std::array<UnknownFunction, 128> unknown_functions{};
constinit std::atomic<bool> guarding = false;

/// A context, a device, or an object, all of which start with their context.
bool is_simulated_object(Word argument) {
  auto* pointer = reinterpret_cast<ibv_context*>(detail::memory_at(argument));
  const detail::CProcess* process = c_api::current_process();
  if (process == nullptr) return false;
  if (c_api::is_simulated(pointer) ||
      std::ranges::count(process->backend->devices(), static_cast<void*>(pointer)) != 0)
    return true;
  return argument % alignof(void*) == 0 && detail::is_mapped(argument, 1) &&
         !detail::surely_denies(argument, 1, MADV_POPULATE_READ) &&
         c_api::is_simulated(*reinterpret_cast<ibv_context**>(pointer));
}

/// rdma-core names its functions by their action, and each action has one way to fail.
Word failure_by_convention(std::string_view name) {
  const auto does = [&](std::initializer_list<std::string_view> actions) {
    const std::string_view rest = name.substr(name.find('_', 1) + 1);
    return std::ranges::any_of(actions, [&](auto action) { return rest.starts_with(action); });
  };
  if (name.starts_with("rdma_") || name.ends_with("_fd")) return ~Word{0};
  if (does({"alloc_", "create_", "import_", "open_", "reg_"})) return 0;
  if (does({"attach_", "close_", "dealloc_", "dereg_", "destroy_", "detach_", "free_", "modify_",
            "post_", "query_", "read_", "resize_", "set_"}))
    return EOPNOTSUPP;
  c_api::stop_for_unknown_function(std::string{name});
}

Word call_or_refuse(UnknownFunction& function, const std::array<Word, 8>& arguments) {
  const std::string_view name = function.name.load();
  // All of librdmacm needs the kernel's device, except the functions that give names.
  if (name.starts_with("rdma_") ? name.ends_with("_str") : !is_simulated_object(arguments[0])) {
    c_api::unknown_function = function.name;
    const Word result = std::apply(function.real.load(), arguments);
    c_api::unknown_function = nullptr;
    return result;
  }
  const Word failure = failure_by_convention(name);
  if (!function.announced.test_and_set()) {
    io::complain(fmt::format("{} called {}, which is newer than this verbsim, and got EOPNOTSUPP",
                             program_invocation_short_name, name));
  }
  errno = EOPNOTSUPP;
  return failure;
}

template <std::size_t Index, class... Words>
Word stub(Words... arguments) {
  return call_or_refuse(std::get<Index>(unknown_functions), {arguments...});
}

void* stub_for(void* real, const char* name) {
  static constexpr auto stubs = []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{static_cast<AnyFunction*>(stub<Index>)...};
  }(std::make_index_sequence<unknown_functions.size()>{});
  for (std::size_t i = 0; i < stubs.size(); ++i) {
    UnknownFunction& function = unknown_functions.at(i);
    AnyFunction* held = nullptr;
    if (!function.real.compare_exchange_strong(held, reinterpret_cast<AnyFunction*>(real)) &&
        held != reinterpret_cast<AnyFunction*>(real))
      continue;
    if (function.name == nullptr) function.name = strdup(name);
    return reinterpret_cast<void*>(stubs.at(i));
  }
  return nullptr;
}

/// Null unless that library is loaded and has the function.
void* find_loaded(const char* path, const char* name, const char* version) {
  const detail::BelowSeam below;
  // It is never closed, so that the address stays good.
  void* library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  return version != nullptr ? dlvsym(library, name, version) : dlsym(library, name);
}

bool is_private(const char* version) {
  return version != nullptr && std::string_view{version}.starts_with("IBVERBS_PRIVATE");
}

void* own_definition(const char* name, const char* version) {
  void* own = function_beside(&guarding, name);
  if (own == nullptr || version == nullptr || is_private(version)) return own;
  Dl_info self{};
  dladdr(own, &self);
  return find_loaded(self.dli_fname, name, version);
}

void* stub_if_unknown(const char* name, const char* version) {
  if (is_private(version) || std::ranges::count(harmless_functions, name) != 0) return nullptr;
  // A vendor's library checks that the device is its own.
  if (std::string_view{name}.starts_with("efadv_") || std::strstr(name, "mlx5dv_") != nullptr)
    return nullptr;
  void* real = find_loaded(c_api::library_of(name), name, version);
  return real != nullptr ? stub_for(real, name) : nullptr;
}

void redirect(const Import& import, void* target) {
  const auto slot = reinterpret_cast<std::uintptr_t>(import.slot);
  if (*import.slot == target ||
      (import.read_only && !detail::on_pages(SYS_mprotect, slot, 1, PROT_READ | PROT_WRITE)))
    return;
  // The page stays writable, as the end of RELRO may share it with ordinary data.
  std::atomic_ref{*import.slot}.store(target);
}

}  // namespace

void guard_unknown_functions() {
  guarding = true;
  guard_new_libraries();
}

void guard_new_libraries() {
  static constinit std::atomic<unsigned long long> loads_seen = 0;
  if (!guarding) return;
  struct Scan {
    unsigned long long loads = 0;
    std::vector<Import> imports;
  } scan;
  // Looking symbols up takes another of the loader's locks, so it waits until this has ended.
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
        Scan& found = *static_cast<Scan*>(state);
        found.loads = object->dlpi_adds;
        if (found.loads == loads_seen) return 1;
        each_import(*object, [&](const Import& import) {
          if (c_api::library_of(import.name) != nullptr) found.imports.push_back(import);
        });
        return 0;
      },
      &scan);
  for (const Import& import : scan.imports) {
    if (own_definition(import.name, import.version) != nullptr) continue;
    if (void* target = stub_if_unknown(import.name, import.version)) redirect(import, target);
  }
  loads_seen = scan.loads;
}

void* stand_in_for(const char* name, const char* version) {
  if (c_api::library_of(name) == nullptr) return nullptr;
  if (void* own = own_definition(name, version)) return own;
  return simulates() ? stub_if_unknown(name, version) : nullptr;
}

bool is_in_rdma_core(const void* address) {
  Dl_info place{};
  if (dladdr(address, &place) == 0) return false;
  std::string_view file = place.dli_fname;
  file.remove_prefix(file.rfind('/') + 1);
  // Python's wheels put a hash between the name and ".so".
  return std::ranges::any_of(std::array{"libibverbs", "librdmacm", "libmlx5", "libefa"},
                             [file](const char* name) { return file.starts_with(name); });
}

}  // namespace verbsim::preload
