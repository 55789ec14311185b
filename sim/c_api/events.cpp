// libibverbs: completion and asynchronous events.
#include <verbsim/core/names.hpp>

#include "c_api/routing.hpp"

namespace {

using namespace verbsim;
using namespace verbsim::c_api;

template <class Take>
int take_event(Backend& backend, int fd, const WaitFor& what, Take take) {
  return as_minus_one(
      read_event(backend, fd, take, [&] { return !backend.wait(what, forever).interrupted; }));
}

/// Null for the events of ports and devices, which need no acknowledging.
ibv_context* context_of(const ibv_async_event& event) {
  if (detail::concerns_a_qp(event.event_type)) return event.element.qp->context;
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return event.element.cq->context;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED: return event.element.srq->context;
    default: return nullptr;
  }
}

}  // namespace

extern "C" {

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
  Backend* backend = backend_of(channel);
  if (backend == nullptr) return next<ibv_get_cq_event>(__func__)(channel, cq, cq_context);
  return take_event(*backend, channel->fd, {.channel = channel},
                    [&] { return backend->get_cq_event(channel, cq, cq_context); });
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned nevents) {
  if (Backend* backend = backend_of(cq)) {
    backend->ack_cq_events(cq, nevents);
  } else {
    next<ibv_ack_cq_events>(__func__)(cq, nevents);
  }
}

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  Backend* backend = backend_of(context);
  if (backend == nullptr) return next<ibv_get_async_event>(__func__)(context, event);
  return take_event(*backend, context->async_fd, {.event = context},
                    [&] { return backend->get_async_event(context, event); });
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (Backend* backend = backend_of(context_of(*event))) {
    backend->ack_async_event(event);
  } else {
    next<ibv_ack_async_event>(__func__)(event);
  }
}

}  // extern "C"
