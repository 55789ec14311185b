#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <verbsim/core/names.hpp>
#include <verbsim/device/objects.hpp>

namespace verbsim::detail::sim {

/// How many of an object's events were read, and how many acknowledged. Null for a port's event.
struct EventCounts {
  std::uint32_t* taken = nullptr;
  std::uint32_t* acked = nullptr;
};

inline EventCounts counts_for(const ibv_async_event& event) {
  const auto& element = event.element;
  if (concerns_a_qp(event.event_type))
    return {&as<Qp>(element.qp).events_taken, &element.qp->events_completed};
  if (event.event_type == IBV_EVENT_CQ_ERR)
    return {&as<Cq>(element.cq).events_taken, &element.cq->async_events_completed};
  if (event.event_type == IBV_EVENT_SRQ_LIMIT_REACHED)
    return {&as<Srq>(element.srq).events_taken, &element.srq->events_completed};
  return {};
}

}  // namespace verbsim::detail::sim
