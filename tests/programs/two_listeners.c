// Listens on one port for each IP version, closes the IPv6 listener, and calls the other.
#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>

static struct rdma_cm_id* new_id(struct rdma_event_channel* channel) {
  struct rdma_cm_id* id = NULL;
  return rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0 ? id : NULL;
}

int main(void) {
  struct rdma_event_channel* channel = rdma_create_event_channel();
  struct rdma_cm_id* four = new_id(channel);
  struct rdma_cm_id* six = new_id(channel);
  struct rdma_cm_id* caller = new_id(channel);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(7471)};
  struct sockaddr_in6 address6 = {.sin6_family = AF_INET6, .sin6_port = htons(7471)};
  int only = 1;
  if (rdma_set_option(six, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &only, sizeof only) ||
      rdma_bind_addr(four, (struct sockaddr*)&address) || rdma_listen(four, 1) ||
      rdma_bind_addr(six, (struct sockaddr*)&address6) || rdma_listen(six, 1) ||
      rdma_destroy_id(six)) {
    return 1;
  }

  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  struct rdma_conn_param offer = {.qp_num = 0x123};
  struct rdma_cm_event* event = NULL;
  if (rdma_resolve_addr(caller, NULL, (struct sockaddr*)&address, 1000) ||
      rdma_get_cm_event(channel, &event) || rdma_ack_cm_event(event) ||
      rdma_resolve_route(caller, 1000) || rdma_get_cm_event(channel, &event) ||
      rdma_ack_cm_event(event) || rdma_connect(caller, &offer) ||
      rdma_get_cm_event(channel, &event)) {
    return 1;
  }
  puts(rdma_event_str(event->event));
  return 0;
}
