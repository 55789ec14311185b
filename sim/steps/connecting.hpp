#pragma once

#include <fmt/format.h>
#include <infiniband/verbs.h>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include "steps/objects.hpp"

namespace verbsim::detail::steps {

// The steps that take QPs through their states, by hand or through rdma_cm.

inline void apply(Cast& cast, const std::string& name, Modification change) {
  ibv_qp* qp = cast.live(name, &Prop::qp);
  const Cast::Process& process = cast.process(cast[name].host);
  if (const int code = process.device.backend().modify_qp(qp, &change.attr, change.mask)) {
    throw process.failed("ibv_modify_qp", code)
        .plain(fmt::format("to {}", verbsim::name(change.attr.qp_state)));
  }
}

inline void modify(Cast& cast, const std::string& name, ibv_qp_state state) {
  const ibv_qp_type type = cast.live(name, &Prop::qp)->qp_type;
  const Port& port = cast[name].port;
  Modification change{state};
  if (state == IBV_QPS_INIT)
    change = type == IBV_QPT_RC ? encode(Rc::Init{}, port) : encode(Uc::Init{}, port);
  apply(cast, name,
        state == IBV_QPS_INIT && type == IBV_QPT_UD ? encode(Ud::Init{}, port) : change);
}

inline void connect_one_end(Cast& cast, const Action& action, const std::string& name,
                            const std::string& peer) {
  const ibv_qp* qp = cast.live(name, &Prop::qp);
  Port port = cast[name].port;
  port.uses_gid = action.global.value_or(port.uses_gid);
  if (qp->state == IBV_QPS_RESET) modify(cast, name, IBV_QPS_INIT);
  if (qp->qp_type == IBV_QPT_UD) {
    apply(cast, name, encode(Ud::ReadyToReceive{}, port));
    apply(cast, name, encode(Ud::ReadyToSend{}, port));
  } else if (qp->qp_type == IBV_QPT_UC) {
    apply(cast, name, encode(Uc::ReadyToReceive{cast[peer].address, action.mtu}, port));
    apply(cast, name, encode(Uc::ReadyToSend{}, port));
  } else {
    apply(cast, name,
          encode(Rc::ReadyToReceive{.peer = cast[peer].address,
                                    .path_mtu = action.mtu,
                                    .rnr_timer = action.rnr_timer},
                 port));
    apply(cast, name, encode(Rc::ReadyToSend{action.retries}, port));
  }
}

inline void connect(Cast& cast, const Action& action) {
  connect_one_end(cast, action, action.subject, action.peer);
  if (action.both_ends) connect_one_end(cast, action, action.peer, action.subject);
}

inline void listen(Cast& cast, const Action& action, const std::string& ip) {
  auto id = std::make_unique<Identifier>(cast.process(action.host).device, RDMA_PS_TCP);
  sockaddr_storage any_port = Identifier::native({ip});
  id->ask("rdma_bind_addr", &ConnectionManager::bind, reinterpret_cast<sockaddr*>(&any_port));
  id->ask("rdma_listen", &ConnectionManager::listen, 8);
  const SocketAddress address = Identifier::shown(id->id()->route.addr.src_addr);
  cast.add(action.subject, {.host = action.host,
                            .cm_id = std::move(id),
                            .listens_at = address,
                            .accepts_with = action.peer});
}

/// Null unless a request came, and was accepted.
inline Identifier* answer(Cast& cast, const Prop& server, const ConnectOptions& options) {
  const auto request = server.cm_id ? server.cm_id->next_event(options.timeout) : std::nullopt;
  if (!request) return nullptr;
  Identifier& id =
      *cast.add({}, {.cm_id = std::make_unique<Identifier>(*server.cm_id, request->native.id)})
           .cm_id;
  if (server.accepts_with.empty()) {
    id.ask("rdma_reject", &ConnectionManager::reject, nullptr, std::uint8_t{0});
    return nullptr;
  }
  ibv_qp* qp = cast.live(server.accepts_with, &Prop::qp);
  rdma_conn_param offer = id.offer("rdma_accept", qp, options);
  id.check("ibv_modify_qp", advance_to_rts(id.with(qp), &offer));
  id.ask("rdma_accept", &ConnectionManager::accept, &offer);
  return &id;
}

/// Plays both ends of the handshake in turn. Throws ConnectionError.
inline void dial(Cast& cast, const Action& action, Duration patience) {
  ibv_qp* qp = cast.live(action.subject, &Prop::qp);
  const ConnectOptions options{.timeout = patience, .retries = action.retries};
  const Prop& server = cast[action.peer];
  Identifier& id = *cast.add({}, {.cm_id = std::make_unique<Identifier>(
                                      cast.process(cast[action.subject].host).device, RDMA_PS_TCP)})
                        .cm_id;
  id.reach(server.listens_at, options);
  rdma_conn_param offer = id.offer("rdma_connect", qp, options);
  id.ask("rdma_connect", &ConnectionManager::connect, &offer);
  const Identifier* accepted = answer(cast, server, options);
  id.expect("rdma_connect", RDMA_CM_EVENT_CONNECT_RESPONSE, patience);
  id.check("ibv_modify_qp", advance_to_rts(id.with(qp)));
  id.ask("rdma_establish", &ConnectionManager::establish);
  if (accepted != nullptr) accepted->expect("rdma_accept", RDMA_CM_EVENT_ESTABLISHED, patience);
}

}  // namespace verbsim::detail::steps
