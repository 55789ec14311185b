#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>
#include <verbsim/cm/detail/directory.hpp>
#include <verbsim/device/wire.hpp>

namespace verbsim::detail {

/// The QP numbers, multicast groups and rdma_cm listeners of a fabric that is all in one process.
class LocalRegistry final : public sim::Registry, public sim::Directory {
 public:
  std::uint32_t qp_number_after(std::uint32_t previous, std::size_t /*in_use*/) override {
    // 0 and 1 are the management QPs, and 0xffffff means multicast.
    return previous < 0xfffffe ? previous + 1 : 2;
  }

  void set_membership(const GidBytes& group, sim::Member member, bool joined) override {
    if (joined) {
      groups_[group].insert(member);
    } else if (groups_[group].erase(member); groups_[group].empty()) {
      groups_.erase(group);
    }
  }
  std::vector<sim::Member> members(const GidBytes& group) override {
    const auto found = groups_.find(group);
    if (found == groups_.end()) return {};
    return {found->second.begin(), found->second.end()};
  }

  void publish(const std::string& service, sim::CmPeer listener) override {
    listeners_[service] = listener;
  }
  void withdraw(const std::string& service, sim::CmPeer listener) override {
    if (find(service) == listener) listeners_.erase(service);
  }
  std::optional<sim::CmPeer> find(const std::string& service) override {
    const auto found = listeners_.find(service);
    return found != listeners_.end() ? std::optional{found->second} : std::nullopt;
  }

 private:
  std::unordered_map<std::string, sim::CmPeer> listeners_;
  std::map<GidBytes, std::set<sim::Member>> groups_;
};

}  // namespace verbsim::detail
