#include "preload/view.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include "exec/identity.hpp"
#include "preload/device_files.hpp"
#include "preload/run.hpp"

namespace verbsim::preload {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view view_prefix = "/view-of-host-";

bool concerns_adapter(std::string_view path) {
  using namespace std::string_view_literals;
  constexpr std::array whole{"/sys/class/infiniband"sv, "/dev/infiniband"sv,
                             "/sys/class/misc/rdma_cm"sv};
  constexpr std::array before_domain{"/sys/devices/pci"sv, "/sys/bus/pci/devices/"sv};
  return path == "/sys/bus/pci/devices" || path == "/sys/bus/pci/devices/" ||
         std::ranges::any_of(whole, [&](auto start) { return path.starts_with(start); }) ||
         std::ranges::any_of(before_domain, [&](auto start) {
           return path.starts_with(start) && path.substr(start.size()).starts_with(pci_domain);
         });
}

/// The first process that needs a host's view makes it, and it appears whole.
std::string view_root() {
  const int host = exec::own_host();
  std::string root = fmt::format("/proc/thread-self/fd/{}{}{}", run_folder(), view_prefix, host);
  if (fs::exists(root)) return root;
  // After chroot there may be no /proc, and then there is no /sys either.
  if (!fs::exists(fs::path{root}.parent_path())) return {};
  const std::string draft = fmt::format("{}.{}", root, gettid());
  std::error_code another_was_first;
  fs::remove_all(draft);
  try {
    write_device_files(draft, settings().profile_of(host), host, settings().adapters);
  } catch (const std::system_error& failure) {
    throw std::system_error(failure.code(), "cannot write the view of sysfs in /dev/shm");
  }
  fs::rename(draft, root, another_was_first);
  if (another_was_first) fs::remove_all(draft);
  return root;
}

}  // namespace

void Redirected::look_up() {
  if (!concerns_adapter(original_) || !in_a_run()) return;
  const int code = errno;
  try {
    if (settings().simulated()) {
      replacement_ = view_root() + original_;
      note_interest();
    }
  } catch (const std::exception& failure) {
    give_up(failure);
  }
  errno = code;
}

void hide_view(char* resolved) {
  const char* view = std::strstr(resolved, std::string{view_prefix}.c_str());
  const char* inside = view != nullptr ? std::strchr(view + 1, '/') : nullptr;
  if (inside != nullptr) std::memmove(resolved, inside, std::strlen(inside) + 1);
}

}  // namespace verbsim::preload
