// An adapter in the words of `ibv_devinfo -v`, which `explain` and `profile import` both read.
#pragma once

#include <arpa/inet.h>
#include <fmt/format.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <verbsim/core/names.hpp>
#include <verbsim/profile/detail/link_rate.hpp>

namespace verbsim::doctor {

class Listing {
 public:
  explicit Listing(int depth) : depth_(depth) {}

  template <class Value>
  void add(std::string_view label, const Value& value) {
    text += fmt::format("{:{}}{:<22}{}\n", "", 2 * depth_, fmt::format("{}: ", label), value);
  }
  void hex(std::string_view label, std::uint64_t value) { add(label, fmt::format("{:#x}", value)); }
  void coded(std::string_view label, std::string_view meaning, int code) {
    add(label, fmt::format("{} ({})", meaning, code));
  }
  void numbers(std::initializer_list<std::pair<std::string_view, std::int64_t>> fields) {
    for (const auto& [label, value] : fields) add(label, value);
  }
  /// Each of `names` stands for the next bit.
  void flags(std::string_view label, std::uint64_t bits,
             std::initializer_list<std::string_view> names) {
    text += fmt::format("{:{}}{}:\n", "", 2 * depth_, label);
    for (const std::string_view name : names) {
      if ((bits & 1U) != 0) text += fmt::format("{:{}}{}\n", "", 2 * depth_ + 2, name);
      bits >>= 1U;
    }
  }

  std::string text;

 private:
  int depth_;
};

inline void add_limits(Listing& out, const ibv_device_attr& a) {
  out.hex("max_mr_size", a.max_mr_size);
  out.hex("page_size_cap", a.page_size_cap);
  out.numbers({{"max_qp", a.max_qp},
               {"max_qp_wr", a.max_qp_wr},
               {"max_sge", a.max_sge},
               {"max_sge_rd", a.max_sge_rd},
               {"max_cq", a.max_cq},
               {"max_cqe", a.max_cqe},
               {"max_mr", a.max_mr},
               {"max_pd", a.max_pd},
               {"max_qp_rd_atom", a.max_qp_rd_atom},
               {"max_res_rd_atom", a.max_res_rd_atom},
               {"max_qp_init_rd_atom", a.max_qp_init_rd_atom},
               {"max_mw", a.max_mw},
               {"max_mcast_grp", a.max_mcast_grp},
               {"max_mcast_qp_attach", a.max_mcast_qp_attach},
               {"max_total_mcast_qp_attach", a.max_total_mcast_qp_attach},
               {"max_ah", a.max_ah},
               {"max_srq", a.max_srq},
               {"max_srq_wr", a.max_srq_wr},
               {"max_srq_sge", a.max_srq_sge},
               {"max_pkeys", a.max_pkeys},
               {"local_ca_ack_delay", a.local_ca_ack_delay}});
  static constexpr auto atomics =
      std::to_array<std::string_view>({"ATOMIC_NONE", "ATOMIC_HCA", "ATOMIC_GLOB"});
  out.coded("atomic_cap", detail::name_at(atomics, a.atomic_cap), a.atomic_cap);
}

inline void add_extensions(Listing& out, const ibv_device_attr_ex& a) {
  out.flags("general_odp_caps", a.odp_caps.general_caps, {"ODP_SUPPORT", "ODP_SUPPORT_IMPLICIT"});
  const auto& odp = a.odp_caps.per_transport_caps;
  for (const auto& [label, bits] : {std::pair{"rc_odp_caps", odp.rc_odp_caps},
                                    {"uc_odp_caps", odp.uc_odp_caps},
                                    {"ud_odp_caps", odp.ud_odp_caps},
                                    {"xrc_odp_caps", a.xrc_odp_caps}}) {
    out.flags(label, bits,
              {"SUPPORT_SEND", "SUPPORT_RECV", "SUPPORT_WRITE", "SUPPORT_READ", "SUPPORT_ATOMIC",
               "SUPPORT_SRQ"});
  }
  out.flags("raw_packet_caps", a.raw_packet_caps,
            {"C-VLAN stripping", "Scatter FCS", "IP csum", "Delay drop"});
  out.hex("completion_timestamp_mask", a.completion_timestamp_mask);
  out.add("hca_core_clock", fmt::format("{}kHZ", a.hca_core_clock));
  out.hex("device_cap_flags_ex", a.device_cap_flags_ex | a.orig_attr.device_cap_flags);
  out.hex("rx_hash_function", a.rss_caps.rx_hash_function);
  out.hex("rx_hash_fields_mask", a.rss_caps.rx_hash_fields_mask);
  out.add("maximum_available_device_memory", a.max_dm_size);
  out.numbers({{"max_tso", a.tso_caps.max_tso},
               {"max_rwq_indirection_tables", a.rss_caps.max_rwq_indirection_tables},
               {"max_rwq_indirection_table_size", a.rss_caps.max_rwq_indirection_table_size},
               {"max_wq_type_rq", a.max_wq_type_rq},
               {"qp_rate_limit_min", a.packet_pacing_caps.qp_rate_limit_min},
               {"qp_rate_limit_max", a.packet_pacing_caps.qp_rate_limit_max},
               {"max_rndv_hdr_size", a.tm_caps.max_rndv_hdr_size},
               {"max_num_tags", a.tm_caps.max_num_tags},
               {"max_ops", a.tm_caps.max_ops},
               {"max_cq_count", a.cq_mod_caps.max_cq_count},
               {"max_cq_period", a.cq_mod_caps.max_cq_period}});
}

/// `board` is empty if the driver gives none.
inline std::string adapter_listing(const ibv_context& context, const ibv_device_attr_ex& attr,
                                   const std::string& board) {
  static constexpr auto transports =
      std::to_array<std::string_view>({"InfiniBand", "iWARP", "usNIC", "usNIC UDP", "unspecified"});
  const ibv_device_attr& basic = attr.orig_attr;
  const int transport = context.device->transport_type;
  Listing out{1};
  out.coded("transport", detail::name_at(transports, static_cast<std::size_t>(transport)),
            transport);
  if (basic.fw_ver[0] != '\0') out.add("fw_ver", basic.fw_ver);
  out.hex("vendor_id", basic.vendor_id);
  out.add("vendor_part_id", basic.vendor_part_id);
  out.hex("hw_ver", basic.hw_ver);
  if (!board.empty()) out.add("board_id", board);
  out.numbers({{"phys_port_cnt", basic.phys_port_cnt}});
  add_limits(out, basic);
  add_extensions(out, attr);
  out.add("num_comp_vectors", context.num_comp_vectors);
  return out.text;
}

inline std::string port_listing(int number, const ibv_port_attr& port) {
  static constexpr auto states = std::to_array<std::string_view>(
      {"PORT_NOP", "PORT_DOWN", "PORT_INIT", "PORT_ARMED", "PORT_ACTIVE", "PORT_ACTIVE_DEFER"});
  static constexpr auto physical = std::to_array<std::string_view>(
      {"none", "SLEEP", "POLLING", "DISABLED", "TRAINING", "LINK_UP", "RECOVERY", "PHY_TEST"});
  static constexpr auto lanes =
      std::to_array<std::string_view>({"invalid value", "1", "2", "4", "8", "15"});
  static constexpr auto layers =
      std::to_array<std::string_view>({"Unspecified", "InfiniBand", "Ethernet"});
  const auto mtu = [](ibv_mtu code) { return fmt::to_string(128U << (code & 7U)); };
  const detail::LinkRate rate = detail::rate_of(port);
  Listing out{2};
  out.text = fmt::format("  port: {}\n", number);
  out.coded("state", detail::name_at(states, port.state), port.state);
  out.coded("phys_state", detail::name_at(physical, port.phys_state), port.phys_state);
  out.add("link_layer", detail::name_at(layers, port.link_layer));
  out.coded("max_mtu", mtu(port.max_mtu), port.max_mtu);
  out.coded("active_mtu", mtu(port.active_mtu), port.active_mtu);
  out.coded("active_width", fmt::format("{}X", rate.lanes), port.active_width);
  out.coded("active_speed", rate.name, port.active_speed);
  out.hex("max_msg_sz", port.max_msg_sz);
  out.hex("port_cap_flags", port.port_cap_flags);
  out.coded("max_vl_num", detail::name_at(lanes, port.max_vl_num), port.max_vl_num);
  out.numbers({{"sm_lid", port.sm_lid},
               {"port_lid", port.lid},
               {"port_lmc", port.lmc},
               {"pkey_tbl_len", port.pkey_tbl_len},
               {"gid_tbl_len", port.gid_tbl_len},
               {"subnet_timeout", port.subnet_timeout}});
  return out.text;
}

inline std::string gid_line(const ibv_gid_entry& entry, bool is_roce) {
  std::array<char, INET6_ADDRSTRLEN> address{};
  inet_ntop(AF_INET6, &entry.gid, address.data(), address.size());
  const char* version = entry.gid_type == IBV_GID_TYPE_ROCE_V2 ? ", RoCE v2" : ", RoCE v1";
  return fmt::format("    GID[{:3}]: {}{}\n", entry.gid_index, address.data(),
                     is_roce ? version : "");
}

}  // namespace verbsim::doctor
