#pragma once

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace verbsim::detail {

/// Where the program made the C call that is in progress. The outermost guard counts.
class CallSite {
 public:
  /// The default is the return address of the function that holds the guard.
  explicit CallSite(const void* address = __builtin_return_address(0)) {
    if (latest == nullptr) latest = address;
  }
  CallSite(const CallSite&) = delete;
  CallSite& operator=(const CallSite&) = delete;
  ~CallSite() { latest = outer_; }

  /// Null outside any C call.
  static const void* now() { return latest; }
  static void swap_with(const void*& other) { std::swap(latest, other); }

  /// Stands for what rdma_cm makes for itself, and keeps until the process ends.
  static constexpr char rdma_cm = 0;

 private:
  static inline thread_local const void* latest = nullptr;
  const void* outer_ = latest;
};

inline bool is_in_rdma_cm(const void* site) {
  Dl_info place{};
  return site == &CallSite::rdma_cm ||
         (dladdr(site, &place) != 0 &&
          std::string_view{place.dli_fname}.find("/librdmacm.so") != std::string_view::npos);
}

/// As addr2line takes it. Empty if it is in no file.
inline std::string site_text(const void* site) {
  Dl_info place{};
  link_map* file = nullptr;
  if (dladdr1(site, &place, reinterpret_cast<void**>(&file), RTLD_DL_LINKMAP) == 0) return {};
  const std::string_view path = place.dli_fname;
  // The return address may already be on the next line.
  return fmt::format("{}+{:#x}{}{}", path.substr(path.rfind('/') + 1),
                     reinterpret_cast<std::uintptr_t>(site) - 1 - file->l_addr,
                     place.dli_sname != nullptr ? " in " : "",
                     place.dli_sname != nullptr ? place.dli_sname : "");
}

}  // namespace verbsim::detail
