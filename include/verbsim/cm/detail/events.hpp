#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>
#include <verbsim/cm/detail/objects.hpp>
#include <verbsim/device/adapter_state.hpp>

// Making rdma_cm's events, and queueing them on channels.
namespace verbsim::detail::sim {

inline void deliver(const CmEvent& event) {
  auto& channel = as<CmChannel>(event.native.id->channel);
  channel.events.push_back(event);
  channel.owner->announce(channel.signal, channel.events.size());
  channel.owner->notify();
}

/// Takes out the unread events of `id`, and those of its requests.
inline std::vector<CmEvent> withdraw_events(const CmId& id) {
  std::vector<CmEvent> withdrawn;
  std::vector<const rdma_cm_id*> concerned{&id};
  std::erase_if(as<CmChannel>(id.channel).events, [&](const CmEvent& event) {
    if (event.native.listen_id == &id) concerned.push_back(event.native.id);
    if (std::ranges::count(concerned, event.native.id) == 0) return false;
    withdrawn.push_back(event);
    return true;
  });
  return withdrawn;
}

inline void report(const AdapterState& adapter, const CmEvent& event, std::string reason = {}) {
  const CmId& id = as<CmId>(event.native.id);
  const rdma_cm_event_type type = event.native.event;
  if (!id.gets_events && type != RDMA_CM_EVENT_CONNECT_REQUEST) {
    adapter.note(Traced::drop, 0, cm_event_name(type), "the id has not accepted, and is not told");
    return;
  }
  adapter.note(Traced::event, 0, cm_event_name(type), std::move(reason));
  deliver(event);
}

inline void report(const AdapterState& adapter, CmId& id, rdma_cm_event_type type, int status = 0,
                   std::string reason = {}) {
  report(adapter, {{&id, nullptr, type, status, {}}}, std::move(reason));
}

/// InfiniBand's messages have a fixed size, so the receiver sees their whole room, zero-filled.
inline CmEvent event_from(const Profile& profile, CmId& id, rdma_cm_event_type type,
                          const CmMessage& message) {
  CmEvent event{{&id, nullptr, type, 0, {}}, message.data};
  rdma_conn_param& shown = event.native.param.conn;
  if (!id.datagram()) {
    shown = message.parameters;
    event.ece = message.ece;
  }
  std::swap(shown.initiator_depth, shown.responder_resources);
  shown.private_data_len = profile.network == Network::iwarp ? message.parameters.private_data_len
                                                             : private_data_room(id, message.type);
  return event;
}

}  // namespace verbsim::detail::sim
