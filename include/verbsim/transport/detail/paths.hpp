#pragma once

#include <fmt/format.h>
#include <cstdint>
#include <optional>
#include <verbsim/transport/journal.hpp>
#include <verbsim/verbs/device.hpp>

namespace verbsim::transport::detail {

/// Which port and GID an endpoint's next QP should use.
class Paths {
 public:
  Paths(const Device& device, Journal& journal)
      : device_(&device), journal_(journal), current_(device.port()) {}

  [[nodiscard]] const Port& current() const { return current_; }
  /// 0 while it is on the port that it was given.
  [[nodiscard]] std::uint8_t fallback_port() const {
    return current_.number != device_->port().number ? current_.number : 0;
  }
  [[nodiscard]] bool distrusts_given_gid() const { return distrusts_given_gid_; }

  /// For the same adapter, opened again.
  void move_to(const Device& device) { device_ = &device; }

  /// Nothing has ever got through by it, so it may be of a network that is not routed.
  void distrust_given_gid() { distrusts_given_gid_ = true; }

  [[nodiscard]] bool has_another_port() const {
    for (int number = 1; number <= device_->limits().phys_port_cnt; ++number) {
      if (number != current_.number && active(static_cast<std::uint8_t>(number))) return true;
    }
    return false;
  }

  /// Looks at the ports again. `peers_port` is the one that the peer fell back on, and likely to be
  /// the only one on its rail. Throws Error if none is active.
  const Port& choose(std::uint8_t peers_port) {
    std::optional<std::uint8_t> number;
    if (active(current_.number)) number = current_.number;
    if (peers_port != 0 && active(peers_port)) number = peers_port;
    const Port next = device_->find_port(number, number == current_.number || !current_.ethernet
                                                     ? index_of_own_gid()
                                                     : std::nullopt);
    if (next.number != current_.number) {
      journal_.did(
          fmt::format("failed over from port {} to port {}", current_.number, next.number));
    } else if (next.gid_index != current_.gid_index) {
      journal_.did(
          fmt::format("changed from GID index {} to {}", current_.gid_index, next.gid_index));
    }
    return current_ = next;
  }

 private:
  [[nodiscard]] bool active(std::uint8_t number) const {
    ibv_port_attr attr{};
    return number <= device_->limits().phys_port_cnt &&
           device_->backend().query_port(device_->native(), number, &attr) == 0 &&
           attr.state == IBV_PORT_ACTIVE;
  }

  /// Empty leaves the choice to the wrapper, which takes the most routable.
  [[nodiscard]] std::optional<std::uint8_t> index_of_own_gid() const {
    if (!current_.ethernet)
      return current_.uses_gid ? std::optional{current_.gid_index} : std::nullopt;
    ibv_gid_entry entry{};
    const bool in_place = device_->backend().query_gid(device_->native(), current_.number,
                                                       current_.gid_index, &entry) == 0 &&
                          verbsim::detail::to_gid(entry.gid) == current_.gid;
    const bool given = current_.number == device_->port().number &&
                       current_.gid_index == device_->port().gid_index;
    return in_place && given && !distrusts_given_gid_ ? std::optional{current_.gid_index}
                                                      : std::nullopt;
  }

  const Device* device_;
  Journal& journal_;
  Port current_;
  bool distrusts_given_gid_ = false;
};

}  // namespace verbsim::transport::detail
