// What librdmacm keeps above the kernel: its objects, their lifetimes and shared contexts.
#pragma once

#include <rdma/rdma_cma.h>
#include <verbsim/cm/detail/system_manager.hpp>
#include <verbsim/cm/detail/transitions.hpp>

#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <verbsim/core/detail/ip_address.hpp>
#include "c_api/cm/address_info.hpp"
#include "c_api/cm/open_devices.hpp"
#include "c_api/routing.hpp"

namespace verbsim::c_api::cm {

class Library;
struct Id;

/// A blocked call keeps it alive, as it would keep the kernel's file open.
struct Channel : rdma_event_channel, std::enable_shared_from_this<Channel> {
  Library* library = nullptr;
  std::shared_ptr<rdma_event_channel> inner;
  std::unordered_set<Id*> ids;
};

struct Membership {
  detail::IpAddress group;
  void* context = nullptr;
  bool receives = true;
  std::optional<ibv_ah_attr> attached{};
};

struct Id : rdma_cm_id {
  Library* library = nullptr;
  rdma_cm_id* inner = nullptr;  // Null once its channel is gone.
  bool synchronous = false;
  std::atomic<int> unacknowledged = 0;
  ibv_sa_path_rec path{};
  /// The depths that accepting defaults to: the peer's, or those of an earlier try.
  rdma_conn_param requested{};
  ibv_ece local_ece{};
  ibv_ece remote_ece{};
  bool failed_to_connect = false;  // It then hears no more of its peer.
  std::optional<ibv_qp_init_attr> qp_for_requests;
  std::list<Membership> memberships;
  std::unique_ptr<rdma_addrinfo, FreeAddressInfo> resolved;  // Until rdma_query_addrinfo.
};

struct Event : rdma_cm_event {
  Id* counted_on = nullptr;
  decltype(detail::CmEvent::data) data{};
};

inline Id& own(rdma_cm_id* id) { return *static_cast<Id*>(id); }
inline Channel& own(rdma_event_channel* channel) { return *static_cast<Channel*>(channel); }

/// Methods return an errno value. `mutex` is never held while waiting.
class Library {
 public:
  using Lock = std::scoped_lock<std::recursive_mutex>;

  explicit Library(Backend& process) : backend(process), manager(detail::manager_of(process)) {}
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;

  ~Library() {
    while (!channels_.empty()) destroy_channel(*channels_.begin()->second);
  }

  int create_channel(rdma_event_channel** created) {
    const Lock lock{mutex};
    rdma_event_channel* inner = nullptr;
    if (const int code = devices.open_first()) return code;
    if (const int code = manager->create_channel(&inner)) return code;
    const auto channel = std::make_shared<Channel>();
    channel->fd = inner->fd;
    channel->library = this;
    channel->inner = {
        inner, [from = manager](rdma_event_channel* ended) { from->destroy_channel(ended); }};
    channels_[channel.get()] = channel;
    *created = channel.get();
    return 0;
  }

  void destroy_channel(Channel& channel) {
    const Lock lock{mutex};
    while (!channel.ids.empty()) close(**channel.ids.begin());
    channels_.erase(&channel);
  }

  /// With no channel, the id is synchronous and gets one of its own.
  int create_id(rdma_event_channel* channel, rdma_cm_id** created, void* user_context,
                rdma_port_space space) {
    const Lock lock{mutex};
    const bool synchronous = channel == nullptr;
    if (const int code = synchronous ? create_channel(&channel) : 0) return code;
    rdma_cm_id* inner = nullptr;
    if (const int code = manager->create_id(own(channel).inner.get(), &inner, nullptr, space)) {
      if (synchronous) destroy_channel(own(channel));
      return code;
    }
    Id& id = adopt(inner, own(channel), user_context);
    id.synchronous = synchronous;
    *created = &id;
    return 0;
  }

  Id& adopt(rdma_cm_id* inner, Channel& channel, void* user_context) {
    auto owned = std::make_unique<Id>();
    Id& id = *owned;
    ids_[&id] = std::move(owned);
    id.library = this;
    id.inner = inner;
    id.channel = &channel;
    id.context = user_context;
    id.ps = inner->ps;
    id.qp_type = inner->qp_type;
    inner->context = &id;
    channel.ids.insert(&id);
    return id;
  }

  int destroy_id(Id& id) {
    std::unique_lock lock{mutex};
    const bool owns_channel = id.synchronous && id.inner != nullptr;
    if (id.inner != nullptr) close(id);
    lock.unlock();
    await_acknowledgements(id);
    lock.lock();
    if (owns_channel) destroy_channel(own(id.channel));
    ids_.erase(&id);
    return 0;
  }

  int migrate(Id& id, rdma_event_channel* channel) {
    const bool synchronous = channel == nullptr;
    if (id.synchronous && synchronous) return EINVAL;
    {
      const Lock lock{mutex};
      if (const int code = synchronous ? create_channel(&channel) : 0) return code;
      if (const int code = manager->migrate(id.inner, own(channel).inner.get())) {
        if (synchronous) destroy_channel(own(channel));
        return code;
      }
      Channel& old = own(std::exchange(id.channel, channel));
      old.ids.erase(&id);
      own(channel).ids.insert(&id);
      if (std::exchange(id.synchronous, synchronous)) destroy_channel(old);
    }
    await_acknowledgements(id);
    return 0;
  }

  // librdmacm asks the kernel for these only after certain calls and events.

  static void fetch_path(Id& id) {
    if (id.inner->route.path_rec == nullptr) return;
    id.path = *id.inner->route.path_rec;
    id.route.path_rec = &id.path;
    id.route.num_paths = 1;
  }

  /// And the device that they lead to.
  void fetch_addresses(Id& id) {
    id.route.addr = id.inner->route.addr;
    ibv_device* device = id.verbs == nullptr ? manager->device_of(id.inner) : nullptr;
    const OpenDevices::Opened* opened = device != nullptr ? devices.open(device) : nullptr;
    if (opened == nullptr) return;
    id.verbs = opened->context;
    id.port_num = id.inner->port_num;
    if (id.pd == nullptr) id.pd = opened->pd;
  }

  Event& hand_out(const detail::CmEvent& taken, Id& counted_on) {
    auto owned = std::make_unique<Event>(Event{taken.native, &counted_on, taken.data});
    Event& event = *owned;
    events_[&event] = std::move(owned);
    ++counted_on.unacknowledged;
    if (taken.newer_type != 0) std::memcpy(&event.event, &taken.newer_type, sizeof event.event);
    if (event.param.conn.private_data_len != 0) event.param.conn.private_data = event.data.data();
    return event;
  }

  void acknowledge(Event& event) {
    const Lock lock{mutex};
    --event.counted_on->unacknowledged;
    events_.erase(&event);
  }

  /// A synchronous id holds its latest event.
  void drop_held_event(Id& id) {
    if (id.event != nullptr) acknowledge(*static_cast<Event*>(std::exchange(id.event, nullptr)));
  }

  Backend& backend;
  std::shared_ptr<detail::ConnectionManager> manager;
  std::recursive_mutex mutex;
  OpenDevices devices{backend};

 private:
  void close(Id& id) const {
    own(id.channel).ids.erase(&id);
    manager->destroy_id(std::exchange(id.inner, nullptr));
  }

  void await_acknowledgements(Id& id) {
    drop_held_event(id);
    while (id.unacknowledged > 0) backend.sleep_for(std::chrono::milliseconds{1});
  }

  std::unordered_map<const Channel*, std::shared_ptr<Channel>> channels_;
  std::unordered_map<const Id*, std::unique_ptr<Id>> ids_;
  std::unordered_map<const Event*, std::unique_ptr<Event>> events_;
};

inline detail::ManagedQp managed(Id& id, ibv_qp* qp) {
  return {id.library->backend, *id.library->manager, id.inner, qp};
}

inline int fail_qp(Id& id) {
  return id.qp != nullptr ? advance(managed(id, id.qp), IBV_QPS_ERR) : 0;
}

}  // namespace verbsim::c_api::cm
