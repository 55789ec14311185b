#pragma once

#include <verbsim/inject/cause/incident.hpp>

namespace verbsim::detail {

template <>
class EffectOf<Kind::device_fatal> final : public Incident {
 public:
  using Incident::Incident;

  void strike(const Caller& /*caller*/, ibv_context* /*context*/, const Site& site,
              const model::Period& period) const override {
    cluster().adapter(site.host, site.adapter).fail(period);
  }
};

}  // namespace verbsim::detail
