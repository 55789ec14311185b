#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>
#include <verbsim/inject/cause/incident.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::gid_change> final : public Incident {
 public:
  using Incident::Incident;

  void prepare(const Caller& caller, ibv_context* context, const Site& site) const override {
    model::Adapter& adapter = cluster().adapter(site.host, site.adapter);
    if (adapter.gids(site.port) == nullptr)
      adapter.set_gids(site.port, read_table(caller.backend, context, site.port));
  }

 private:
  /// A real table may change by itself, so the model takes it over only when it must.
  static model::GidTable read_table(Backend& device, ibv_context* context, std::uint8_t port) {
    ibv_port_attr attr{};
    device.query_port(context, port, &attr);
    const auto length =
        std::min(static_cast<std::uint32_t>(attr.gid_tbl_len), model::GidTable::longest);
    std::vector<std::uint8_t> used;
    bool roce = false;
    for (std::uint32_t index = 0; index < length; ++index) {
      ibv_gid_entry entry{};
      if (device.query_gid(context, port, index, &entry) != 0) continue;
      used.push_back(static_cast<std::uint8_t>(index));
      roce |= entry.gid_type != IBV_GID_TYPE_IB;
    }
    model::GidTable table{length, roce};
    for (const std::uint8_t index : used) table.fill(index);
    return table;
  }
};

}  // namespace verbsim::detail
