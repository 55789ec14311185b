#pragma once

#include <verbsim/inject/cause/incident.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::port_down> final : public Incident {
 public:
  using Incident::Incident;

  void strike(const Caller& /*caller*/, ibv_context* /*context*/, const Site& site,
              const model::Period& period) const override {
    cluster().take_port_down(site.host, site.adapter, site.port, period);
  }
};

}  // namespace verbsim::detail
