#include "preload/device_files.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/core/detail/file.hpp>
#include <verbsim/device/identity.hpp>
#include <verbsim/device/queries.hpp>

#include "c_api/link_rate.hpp"
#include "preload/idle_adapters.hpp"
#include "preload/interface.hpp"

namespace verbsim::preload {
namespace {

namespace fs = std::filesystem;
namespace sim = detail::sim;

/// Whatever the program's umask, its other processes must be able to read the files.
class Folder {
 public:
  explicit Folder(fs::path path) : path_(std::move(path)) {
    if (fs::create_directory(path_)) chmod(path_.c_str(), 0755);
  }

  Folder operator/(const fs::path& below) const {
    Folder reached = *this;
    for (const fs::path& part : below) reached = Folder{reached.path_ / part};
    return reached;
  }

  template <class Value>
  void file(const std::string& name, const Value& value) const {
    raw_file(name, fmt::format("{}\n", value));
  }

  void raw_file(const std::string& name, std::string_view bytes) const {
    const detail::File file{open((path_ / name).c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0444),
                            name};
    if (fchmod(file.fd(), 0444) != 0 || write(file.fd(), bytes.data(), bytes.size()) < 0)
      detail::throw_errno(name);
  }

  void twin(const std::string& name, const std::string& original) const {
    fs::create_hard_link(path_ / original, path_ / name);
  }

  void link(const std::string& name, const Folder& target) const {
    link(name, target.path_.lexically_relative(path_));
  }

  void link(const std::string& name, const fs::path& target) const {
    fs::create_symlink(target, path_ / name);
  }

 private:
  fs::path path_;
};

/// As in fe80:0000:0000:0001.
std::string grouped(const void* data, std::size_t size) {
  std::string text;
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  for (std::size_t i = 0; i < size; i += 2)
    text += fmt::format("{}{:02x}{:02x}", i == 0 ? "" : ":", bytes[i], bytes[i + 1]);
  return text;
}

std::string rate_text(const ibv_port_attr& port) {
  const c_api::LinkRate rate = c_api::rate_of(port);
  return fmt::format("{:g} Gb/sec ({}X {})", rate.gigabits, rate.lanes, rate.name);
}

void write_gids(const Folder& folder, const sim::AdapterState& adapter, int device,
                std::uint8_t port) {
  const Folder gids = folder / "gids";
  const Folder types = folder / "gid_attrs/types";
  const Folder interfaces = folder / "gid_attrs/ndevs";
  const std::uint32_t used = sim::gid_count(adapter.profile);
  for (std::uint32_t index = 0; index < adapter.profile.gid_table_length; ++index) {
    const std::string name = fmt::to_string(index);
    if (index > used) {
      // Each file would take a page of shared memory.
      gids.twin(name, fmt::to_string(used));
      continue;
    }
    ibv_gid_entry entry{};
    const bool present = sim::query_gid(adapter, device, port, index, entry) == 0;
    gids.file(name, grouped(&entry.gid, sizeof entry.gid));
    if (present)
      types.file(name, entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
    if (present && adapter.profile.network != Network::infiniband)
      interfaces.file(name, interface_name);
  }
}

void write_pkeys(const Folder& folder, const Profile& profile) {
  std::map<std::uint16_t, std::string> written;
  for (std::size_t index = 0; index < profile.pkey_table_length; ++index) {
    const std::uint16_t key = sim::pkey_at(profile, index);
    const auto [first, is_new] = written.emplace(key, fmt::to_string(index));
    if (is_new) {
      folder.file(first->second, fmt::format("{:#06x}", key));
    } else {
      folder.twin(fmt::to_string(index), first->second);
    }
  }
}

void write_port(const Folder& folder, const sim::AdapterState& adapter, int device,
                std::uint8_t number) {
  ibv_port_attr port{};
  sim::query_port(adapter, device, number, port);
  folder.file("state", "4: ACTIVE");
  folder.file("phys_state", "5: LinkUp");
  folder.file("link_layer", port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
  folder.file("rate", rate_text(port));
  folder.file("lid", fmt::format("{:#x}", port.lid));
  folder.file("lid_mask_count", port.lmc);
  folder.file("sm_lid", fmt::format("{:#x}", port.sm_lid));
  folder.file("sm_sl", port.sm_sl);
  folder.file("cap_mask", fmt::format("{:#010x}", port.port_cap_flags));
  write_pkeys(folder / "pkeys", adapter.profile);
  write_gids(folder, adapter, device, number);
}

void write_pci_function(const Folder& folder, const Profile& profile) {
  // Verbs gives Mellanox's IEEE number, where PCI has another.
  const std::uint32_t vendor = profile.vendor_id == 0x02c9 ? 0x15b3 : profile.vendor_id & 0xffffU;
  const long cpus = sysconf(_SC_NPROCESSORS_CONF);
  std::string mask =
      fmt::format("{:x}", (std::uint64_t{2} << static_cast<unsigned>((cpus - 1) % 32)) - 1);
  for (long word = 0; word < (cpus - 1) / 32; ++word) mask += ",ffffffff";
  folder.file("vendor", fmt::format("{:#06x}", vendor));
  folder.file("device", fmt::format("{:#06x}", profile.part_id.value));
  folder.file("subsystem_vendor", fmt::format("{:#06x}", vendor));
  folder.file("subsystem_device", "0x0000");
  const std::uint32_t kind = profile.network == Network::infiniband ? 0x020700 : 0x020000;
  folder.file("class", fmt::format("{:#08x}", kind));
  // The header of the configuration space, which is all that an ordinary user may read.
  std::array<std::uint32_t, 16> header{htole32(vendor | profile.part_id << 16U), 0,
                                       htole32(kind << 8U)};
  header.at(11) = htole32(vendor);
  folder.raw_file("config", {reinterpret_cast<const char*>(header.data()), sizeof header});
  folder.raw_file("resource", "");
  folder.file("irq", 0);
  folder.file("revision", "0x00");
  folder.file("numa_node", 0);
  folder.file("local_cpulist", fmt::format("0-{}", cpus - 1));
  folder.file("local_cpus", mask);
  for (const char* which : {"current", "max"}) {
    folder.file(fmt::format("{}_link_speed", which), "16.0 GT/s PCIe");
    folder.file(fmt::format("{}_link_width", which), 16);
  }
  // Every machine has this interface, and its addresses lead to the adapter.
  (folder / "net").link(interface_name, fs::path{"/sys/class/net"} / interface_name);
}

void write_adapter(const Folder& top, const sim::AdapterState& adapter, int index) {
  const Profile& profile = adapter.profile;
  const ibv_device_attr attr = sim::query_device(adapter, index).orig_attr;
  const std::string name = sim::device_name(profile, index);
  const std::string slot = fmt::format("{}:00:{:02x}.0", pci_domain, index);

  const Folder function = top / fmt::format("sys/devices/pci{}:00/{}", pci_domain, slot);
  write_pci_function(function, profile);
  (top / "sys/bus/pci/devices").link(slot, function);

  const Folder device = function / "infiniband" / name;
  device.link("device", function);
  device.file("node_type", profile.network == Network::iwarp ? "4: RNIC" : "1: CA");
  device.file("node_guid", grouped(&attr.node_guid, sizeof attr.node_guid));
  device.file("sys_image_guid", grouped(&attr.sys_image_guid, sizeof attr.sys_image_guid));
  device.file("node_desc", fmt::format("verbsim host {} {}", adapter.host, name));
  device.file("fw_ver", profile.firmware);
  device.file("hca_type", profile.name);
  device.file("hw_rev", fmt::format("{:#x}", attr.hw_ver));
  if (!profile.board.empty()) device.file("board_id", profile.board);
  for (std::uint8_t port = 1; port <= attr.phys_port_cnt; ++port)
    write_port(device / "ports" / fmt::to_string(port), adapter, index, port);
  (top / "sys/class/infiniband").link(name, device);

  const std::string node = fmt::format("uverbs{}", index);
  const Folder verbs = function / "infiniband_verbs" / node;
  verbs.link("device", function);
  verbs.file("ibdev", name);
  verbs.file("abi_version", 1);
  verbs.file("dev", fmt::format("231:{}", 192 + index));
  (top / "sys/class/infiniband_verbs").link(node, verbs);
  // Programs only check that these are character devices that they may open.
  (top / "dev/infiniband").link(node, fs::path{"/dev/null"});
}

}  // namespace

void write_device_files(const fs::path& root, const Profile& profile, int host, int adapters) {
  const IdleAdapters idle{profile, host, adapters};
  const Folder top{root};
  for (int index = 0; index < adapters; ++index) write_adapter(top, idle.state(), index);
  // hwloc finds PCI devices by listing this folder, so the view's must have the machine's too.
  // The dot keeps this path from being led to the view.
  std::error_code no_pci_bus;
  for (const auto& real : fs::directory_iterator{"/sys/bus/pci/./devices", no_pci_bus}) {
    (top / "sys/bus/pci/devices")
        .link(real.path().filename(), fs::weakly_canonical(real.path(), no_pci_bus));
  }
  (top / "sys/class/infiniband_verbs").file("abi_version", 6);
  (top / "sys/class/misc/rdma_cm").file("abi_version", 4);
  (top / "dev/infiniband").link("rdma_cm", fs::path{"/dev/null"});
}

}  // namespace verbsim::preload
