#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <verbsim/core/units.hpp>
#include <verbsim/device/addressing.hpp>

namespace verbsim::detail {

using sim::most_hosts;

inline void check_host_count(std::int64_t count) {
  if (count < 1 || count > most_hosts) {
    throw std::invalid_argument(
        fmt::format("there may be 1 to {} hosts, not {}", most_hosts, count));
  }
}

inline void check_adapter_count(const Profile& profile, std::int64_t count) {
  if (count < 0 || profile.port_count < 1 || count * profile.port_count > sim::most_ports) {
    throw std::invalid_argument(
        fmt::format("a host may have up to {} ports, not {} adapters with {} each", sim::most_ports,
                    count, profile.port_count.value));
  }
}

inline void check_host(Host host, int count) {
  if (index_of(host) < 0 || index_of(host) >= count) {
    throw std::out_of_range(
        fmt::format("there is no host {}; hosts are 0 to {}", index_of(host), count - 1));
  }
}

}  // namespace verbsim::detail
