#pragma once

#include <fcntl.h>
#include <infiniband/ib.h>
#include <rdma/rdma_cma.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <verbsim/core/detail/ip_address.hpp>
#include "differential/control/cm_generator.hpp"
#include "differential/control/cm_observer.hpp"
#include "differential/control/surroundings.hpp"

namespace differential {

/// Makes a program's rdma_cm calls. It skips those that would crash librdmacm.
class CmInterpreter {
 public:
  explicit CmInterpreter(Surroundings where) : where_(std::move(where)) {
    for (rdma_event_channel*& channel : channels_) {
      channel = rdma_create_event_channel();
      if (channel == nullptr) throw std::runtime_error("there is no rdma_cm: " + outcome(errno));
      fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    }
    std::iota(data_.begin(), data_.end(), 1);
  }
  CmInterpreter(const CmInterpreter&) = delete;
  CmInterpreter& operator=(const CmInterpreter&) = delete;
  ~CmInterpreter() {
    for (rdma_cm_id*& id : ids_) destroy(id);
    for (rdma_event_channel* channel : channels_) rdma_destroy_event_channel(channel);
  }

  /// The call's result, the events that follow and the QPs that they change. A real device gets
  /// time to produce as many events as are `awaited`.
  std::string run(const Step& step, const std::string* awaited) {
    std::string text = call(step, ids_.at(step.count("id")));
    std::this_thread::sleep_for(step["unread"] != 0 ? 4 * where_.pause : where_.pause);
    if (step["unread"] != 0) return text;
    const auto wanted = awaited != nullptr ? std::ranges::count(*awaited, '!') : 0;
    std::multimap<std::ptrdiff_t, std::string> events;
    for (int rounds = 0; take_events(events) || (std::ssize(events) < wanted && ++rounds < 30);)
      std::this_thread::sleep_for(where_.pause);
    for (const auto& [slot, event] : events) text += fmt::format("\n      ! {} {}", slot, event);
    for (std::size_t slot = 0; slot < ids_.size(); ++slot) {
      const rdma_cm_id* id = ids_.at(slot);
      const std::string now = id != nullptr && id->qp != nullptr ? describe(id->qp, name_) : "";
      if (std::exchange(qps_.at(slot), now) != now && !now.empty())
        text += fmt::format("\n      QP {} {}", slot, now);
    }
    return text;
  }

 private:
  void destroy(rdma_cm_id*& id) {
    waiting_.erase(id);
    if (id != nullptr) rdma_destroy_ep(std::exchange(id, nullptr));
  }

  bool take_events(std::multimap<std::ptrdiff_t, std::string>& events) {
    const std::size_t before = events.size();
    for (rdma_event_channel* channel : channels_) {
      for (rdma_cm_event* event = nullptr; rdma_get_cm_event(channel, &event) == 0;) {
        rdma_cm_id* id = event->id;
        if (event->event > RDMA_CM_EVENT_ROUTE_ERROR) waiting_.erase(id);
        auto* slot = std::ranges::find(ids_, id);
        if (slot == ids_.end()) slot = std::find(&ids_[first_passive], ids_.end(), nullptr);
        // When that one comes depends on the clock.
        if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT)
          events.emplace(slot - ids_.begin(), describe(*event, name_) + ' ' + describe(*id));
        rdma_ack_cm_event(event);
        if (slot != ids_.end()) *slot = id;
        if (slot == ids_.end()) rdma_destroy_id(id);
      }
    }
    return events.size() != before;
  }

  [[nodiscard]] sockaddr_storage address(int place, int port) const {
    const auto number = static_cast<std::uint16_t>(port < 0 ? 0 : first_port_ + port);
    const auto ip = [&](const std::string& text) {
      return verbsim::detail::IpAddress::parse(text, number).native();
    };
    if (place == own_address) return ip(where_.address);
    if (place == unrouted) return ip("203.0.113.9");
    if (place < any_gid) return ip(place == any_ipv6 ? "::" : "0.0.0.0");
    // On ports of their own, as a listener of AF_IB that takes IP clients is not simulated.
    sockaddr_ib ib{};
    ib.sib_family = AF_IB;
    ib.sib_sid = htobe64(RDMA_IB_IP_PS_TCP + (port < 0 ? 0U : number + 4U));
    ib.sib_sid_mask = UINT64_MAX;
    if (place == own_gid) inet_pton(AF_INET6, ("::ffff:" + where_.address).c_str(), &ib.sib_addr);
    sockaddr_storage storage{};
    std::memcpy(&storage, &ib, sizeof ib);
    return storage;
  }

  std::string call(const Step& step, rdma_cm_id*& id) {
    if (step.call == "create_id" || step.call == "create_ep") {
      if (id != nullptr) return skipped;
      return step.call == "create_ep"
                 ? create_endpoint(step, id)
                 : outcome_if(rdma_create_id(channel_for(step), &id, nullptr,
                                             static_cast<rdma_port_space>(step["space"])) != 0);
    }
    if (id == nullptr) return skipped;
    if (step.call == "destroy_id") {
      destroy(id);
      return "ok";
    }
    if (step.call == "init_qp_attr") return attributes(step, id);
    if (step.call == "get_ece") {
      ibv_ece ece{};
      if (rdma_get_remote_ece(id, &ece) != 0) return outcome(errno);
      return fmt::format("vendor={} options={}", ece.vendor_id, ece.options);
    }
    if (has_no_answer(step, id)) return skipped;
    std::optional<int> result = call_on_any(step, id);
    if (!result && id->verbs != nullptr) result = call_on_device(step, id);
    if (!result) return skipped;
    if (*result == 0 && id->qp_type != IBV_QPT_UD &&
        (step.call == "connect" || step.call == "accept"))
      waiting_.insert(id);
    const bool addresses = step.call == "bind" || step.call == "listen";
    return outcome_if(*result != 0) + (addresses && *result == 0 ? ' ' + describe(*id) : "");
  }

  /// Calls whose outcome on Soft-RoCE is of no use. The guest's interface resolves any neighbour.
  /// And an id that rejects while its own message is unanswered cannot be destroyed for 100 s.
  [[nodiscard]] bool has_no_answer(const Step& step, const rdma_cm_id* id) const {
    if (step["to"] == unrouted) return step["from"] != 0 || id->verbs != nullptr;
    return waiting_.contains(id) &&
           (step.call == "reject" || step.call == "accept" || step.call == "establish");
  }

  [[nodiscard]] rdma_event_channel* channel_for(const Step& step) const {
    return channels_.at(step["id"] < first_client ? 0 : 1);
  }

  std::string create_endpoint(const Step& step, rdma_cm_id*& id) {
    sockaddr_storage place = address(own_address, step["port"]);
    const bool passive = step["passive"] != 0;
    rdma_addrinfo info{};
    info.ai_flags = passive ? RAI_PASSIVE : 0;
    info.ai_qp_type = step["type"];
    info.ai_port_space = RDMA_PS_IB;
    (passive ? info.ai_src_addr : info.ai_dst_addr) = reinterpret_cast<sockaddr*>(&place);
    (passive ? info.ai_src_len : info.ai_dst_len) = sizeof(sockaddr_in);
    if (rdma_create_ep(&id, &info, nullptr, nullptr) != 0) return outcome(errno);
    return outcome_if(rdma_migrate_id(id, channel_for(step)) != 0) + ' ' + describe(*id);
  }

  std::string attributes(const Step& step, rdma_cm_id* id) const {
    ibv_qp_attr attr{};
    attr.qp_state = static_cast<ibv_qp_state>(step["state"]);
    int mask = 0;
    if (rdma_init_qp_attr(id, &attr, &mask) != 0) return outcome(errno);
    return fmt::format("mask={:#x} {}", mask, describe(attr, name_));
  }

  std::optional<int> call_on_any(const Step& step, rdma_cm_id* id) {
    const std::string_view call = step.call;
    sockaddr_storage place = address(call == "bind" ? step["at"] : step["to"], step["port"]);
    auto* const named = reinterpret_cast<sockaddr*>(&place);
    if (call == "bind") return rdma_bind_addr(id, named);
    if (call == "listen") return rdma_listen(id, step["backlog"]);
    if (call == "resolve_addr") {
      sockaddr_storage source = address(own_address, -1);
      return rdma_resolve_addr(
          id, step["from"] != 0 ? reinterpret_cast<sockaddr*>(&source) : nullptr, named, 2000);
    }
    if (call == "reject") {
      return (step["ece"] != 0 ? rdma_reject_ece : rdma_reject)(
          id, data_.data(), static_cast<std::uint8_t>(step["data"]));
    }
    if (call == "set_option") {
      int value = step["value"];
      return rdma_set_option(id, step["level"], step["name"], &value, step.count("size"));
    }
    if (call == "set_ece") {
      ibv_ece ece{step.count("vendor"), step.count("options"), 0};
      return rdma_set_local_ece(id, &ece);
    }
    if (call == "establish") return rdma_establish(id);
    if (call == "notify") return rdma_notify(id, static_cast<ibv_event_type>(step["event"]));
    // The kernel moves a listener's unread requests only halfway.
    if (call == "migrate" && step["id"] >= first_client)
      return rdma_migrate_id(id, channels_.at(id->channel == channels_[0] ? 1 : 0));
    return std::nullopt;
  }

  std::optional<int> call_on_device(const Step& step, rdma_cm_id* id) {
    const std::string_view call = step.call;
    if (call == "resolve_route") return rdma_resolve_route(id, step["timeout"]);
    if (call == "disconnect") return rdma_disconnect(id);
    if (call == "create_qp") return create_qp(step, id);
    rdma_conn_param offer = parameters(step);
    rdma_conn_param* given = step["none"] != 0 ? nullptr : &offer;
    if (call == "connect") return rdma_connect(id, given);
    if (call == "accept" && (given != nullptr || id->qp != nullptr)) return rdma_accept(id, given);
    if (id->qp == nullptr) return std::nullopt;
    if (call == "destroy_qp") {
      rdma_destroy_qp(id);
      return 0;
    }
    ibv_qp_attr attr{};
    attr.qp_state = IBV_QPS_ERR;
    if (call == "fail_qp") return errno = ibv_modify_qp(id->qp, &attr, IBV_QP_STATE);
    return std::nullopt;
  }

  int create_qp(const Step& step, rdma_cm_id* id) {
    ibv_qp_init_attr init{};
    init.cap = {1, 1, 1, 1, 0};
    init.qp_type = id->qp_type;
    const int result = rdma_create_qp(id, nullptr, &init);
    if (result == 0) owners_[id->qp->qp_num] = step["id"];
    return result;
  }

  [[nodiscard]] rdma_conn_param parameters(const Step& step) const {
    const auto byte = [&](std::string_view name) { return static_cast<std::uint8_t>(step[name]); };
    return {data_.data(),
            byte("data"),
            byte("responder_resources"),
            byte("initiator_depth"),
            byte("flow_control"),
            byte("retry"),
            byte("rnr_retry"),
            byte("srq"),
            first_qp_ + step.count("qp")};
  }

  // The kernel's tables outlast a program, and are shared with other processes.
  static inline int runs = 0;
  int turn_ = getpid() % 16 * 100 + runs++ % 100;
  int first_port_ = 10000 + 8 * turn_;
  std::uint32_t first_qp_ = 0x800000U + 16U * static_cast<std::uint32_t>(turn_);

  Surroundings where_;
  std::array<rdma_event_channel*, 2> channels_{};
  std::array<rdma_cm_id*, id_slots> ids_{};
  std::array<std::string, id_slots> qps_{};
  std::array<std::uint8_t, 255> data_{};
  std::set<const rdma_cm_id*> waiting_;
  std::map<std::uint32_t, int> owners_;
  QpNamer name_ = [this](std::uint32_t number) {
    if (owners_.contains(number)) return fmt::format("that of {}", owners_.at(number));
    return number >= first_qp_ ? fmt::format("given {}", number - first_qp_)
                               : fmt::to_string(number);
  };
};

}  // namespace differential
