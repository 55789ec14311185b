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
#include "preload/run.hpp"
#include "views/request.hpp"

namespace verbsim::preload {
namespace {

namespace fs = std::filesystem;

using views::pci_domain;
using views::view_prefix;

bool names_the_host(std::string_view path) {
  return path == "/proc/sys/kernel/random/boot_id" || path == "/proc/sys/kernel/hostname" ||
         path == "/etc/hostname";
}

/// For a path below VERBSIM_SYSFS.
std::optional<int> host_of_view(std::string_view path) {
  if (!path.starts_with(run_path())) return std::nullopt;
  path.remove_prefix(std::min(run_path().size() + 1, path.size()));
  int host = -1;
  if (path.starts_with(view_prefix))
    std::from_chars(path.begin() + view_prefix.size(), path.end(), host);
  return host >= 0 && host < detail::most_hosts ? std::optional{host} : std::nullopt;
}

bool concerns_adapter(std::string_view path) {
  using namespace std::string_view_literals;
  constexpr std::array whole{"/sys/class/infiniband"sv,      "/dev/infiniband"sv,
                             "/sys/class/misc/rdma_cm"sv,    "/sys/kernel/mm/memory_peers"sv,
                             "/sys/module/nvidia_peermem"sv, "/sys/module/nv_peer_mem"sv,
                             "/sys/module/efa_nv_peermem"sv};
  constexpr std::array before_domain{"/sys/devices/pci"sv, "/sys/bus/pci/devices/"sv};
  return path == "/sys/bus/pci/devices" || path == "/sys/bus/pci/devices/" ||
         std::ranges::any_of(whole, [&](auto start) { return path.starts_with(start); }) ||
         std::ranges::any_of(before_domain, [&](auto start) {
           return path.starts_with(start) && path.substr(start.size()).starts_with(pci_domain);
         });
}

/// A program that has had an event must find its cause in the files.
void await_fresh_view(int host) {
  static const auto& board = map_run_file<const live::Board>("fabric/board");
  const std::uint64_t generation = board.generation;
  const Duration now = live::steady_now();
  const views::Freshness& shown = counters().views;
  views::await_viewer(run_folder(), -1,
                      [&] { return shown.generation >= generation && now.count() < shown.until; });
  errno = views::await_view(run_folder(), host);
  if (errno != 0) detail::throw_errno("cannot write the view of sysfs in /dev/shm");
}

std::string view_root() {
  const std::string run = fmt::format("/proc/thread-self/fd/{}", run_folder());
  // After chroot there may be no /proc, and then there is no /sys either.
  if (!fs::exists(run)) return {};
  const int host = exec::own_host();
  await_fresh_view(host);
  return fmt::format("{}/{}", run, views::view_name(host).data());
}

}  // namespace

void Redirected::look_up() {
  if (!in_a_run()) return;
  const bool of_adapter = concerns_adapter(original_);
  const auto viewed = host_of_view(original_);
  if (!of_adapter && !viewed && !(names_the_host(original_) && simulates())) return;
  const int code = errno;
  try {
    if (settings().simulated()) {
      if (viewed) await_fresh_view(*viewed);
      if (of_adapter || (!viewed && settings().separate_hosts != 0))
        replacement_ = view_root() + original_;
      if (of_adapter || viewed) note_interest();
    }
  } catch (const std::exception& failure) {
    give_up(failure);
  }
  errno = code;
}

void hide_view(char* resolved) {
  const char* view = std::strstr(resolved, std::string{view_prefix}.c_str());
  const char* inside = view != nullptr ? std::strchr(view, '/') : nullptr;
  if (inside != nullptr) std::memmove(resolved, inside, std::strlen(inside) + 1);
}

}  // namespace verbsim::preload
