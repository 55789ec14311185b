/* crash rdma_resolve_route: it asserts that resolving succeeds. */
#include <arpa/inet.h>
#include <assert.h>
#include <rdma/rdma_cma.h>

static enum rdma_cm_event_type next_event(struct rdma_event_channel* channel) {
  struct rdma_cm_event* event = NULL;
  if (rdma_get_cm_event(channel, &event) != 0) return RDMA_CM_EVENT_DEVICE_REMOVAL;
  const enum rdma_cm_event_type type = event->event;
  rdma_ack_cm_event(event);
  return type;
}

int main(void) {
  struct sockaddr_in peer = {
      .sin_family = AF_INET, .sin_port = htons(7471), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* id = NULL;
  if (channel == NULL || rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) != 0 ||
      rdma_resolve_addr(id, NULL, (struct sockaddr*)&peer, 2000) != 0 ||
      next_event(channel) != RDMA_CM_EVENT_ADDR_RESOLVED || rdma_resolve_route(id, 2000) != 0)
    return 1;
  const enum rdma_cm_event_type answer = next_event(channel);
#ifdef CORRECTED
  if (answer != RDMA_CM_EVENT_ROUTE_RESOLVED) return 1;
#endif
  assert(answer == RDMA_CM_EVENT_ROUTE_RESOLVED);
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
  return 0;
}
