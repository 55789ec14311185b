#pragma once

#include <cstdint>
#include <initializer_list>
#include <verbsim/core/kind.hpp>

namespace verbsim::detail {

using KindSet = std::uint32_t;

constexpr KindSet kinds(std::initializer_list<Kind> members) {
  KindSet set = 0;
  for (const Kind kind : members) set |= 1U << static_cast<unsigned>(kind);
  return set;
}

inline constexpr KindSet wire_kinds = kinds(
    {Kind::drop, Kind::duplicate, Kind::reorder, Kind::delay, Kind::corrupt, Kind::partition});
/// These describe a state of the machine, so they hold for every operation unless told otherwise.
inline constexpr KindSet standing_kinds =
    kinds({Kind::unsupported_qp, Kind::memlock, Kind::descriptor_exhaustion});
/// These befall an adapter or its port, and last for a while.
inline constexpr KindSet incident_kinds =
    kinds({Kind::port_down, Kind::gid_change, Kind::device_fatal});
/// These count send requests.
inline constexpr KindSet request_kinds =
    incident_kinds | kinds({Kind::retry_exceeded, Kind::rnr_retry_exceeded, Kind::queue_full,
                            Kind::remote_access, Kind::local_protection, Kind::kill});
/// These need the injector between the program and its queues, even on the simulator.
inline constexpr KindSet data_path_kinds =
    incident_kinds |
    kinds({Kind::length_error, Kind::queue_full, Kind::remote_access, Kind::local_protection,
           Kind::cq_overrun, Kind::call_error, Kind::kill});
inline constexpr KindSet injectable_kinds = ~kinds({Kind::flushed});

constexpr bool contains(KindSet set, Kind kind) { return (set & kinds({kind})) != 0; }

}  // namespace verbsim::detail
